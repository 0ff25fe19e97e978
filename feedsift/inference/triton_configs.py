"""What Triton needs beside a model's graphs: a config, and the files that its backend loads."""

from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple

from feedsift.common.files import replacing
from feedsift.text.tokenizing import BUCKETS

from .card import Card, ModelCard

TEMPLATES = Path(str(files("feedsift.model_repo")))
BACKEND_CODE = TEMPLATES / "backend"
# The graph that the backends of NVIDIA's container load, beside `model.onnx`.
GPU_FILE = "gpu.onnx"

Backend = Literal["python", "onnxruntime", "tensorrt"]


class Target(NamedTuple):
    """The backend that is to serve a model, in which precision, and whether on a GPU."""

    backend: Backend = "python"
    precision: str = "auto"
    # The Python backend needs a form of the graphs for that, which takes time and disk space.
    gpu: bool = False


def backend_in(config: Path) -> Backend:
    text = config.read_text()
    if 'backend: "onnxruntime"' not in text:
        return "python"
    return "tensorrt" if 'name: "tensorrt"' in text else "onnxruntime"


def write_config(folder: Path, card: Card, part: str, target: Target) -> None:
    """Writes `config.pbtxt` in the folder of one Triton model."""
    values: dict[str, object] = {**card.shapes(part)}
    templates = [part]
    if isinstance(card, ModelCard):
        values["shortest_context"] = [*card.context_shape]
    elif part != "card":
        name, templates = "ids" if "ids" in values else "pixels", ["matcher"]
        kind = "TYPE_INT32" if name == "ids" else "TYPE_UINT8"
        values |= {"input": name, "input_type": kind, "input_shape": values[name]}
    if part != "card":
        templates += ["python"] if target.backend == "python" else ["onnxruntime"]
        templates += ["tensorrt"] * (target.backend == "tensorrt")
    text = "\n".join((TEMPLATES / "configs" / f"{name}.pbtxt").read_text() for name in templates)
    config = Template(text).substitute(
        values,
        precision=target.precision,
        tensorrt_precision="FP32" if target.precision == "f32" else "FP16",
        gpu_file=GPU_FILE,
        # Only the Python backend can merge requests of different lengths.
        ragged=str(target.backend == "python").lower(),
        pad_id=card.pad_id,
        buckets=[*BUCKETS],
        shortest=BUCKETS[0],
        longest=BUCKETS[-1],
        # Two processes with half the cores each waste less than one that splits every image.
        instances=2 if part == "image" else 1,
    )
    _update(folder / "config.pbtxt", config)


def write_backend_files(version: Path, card: Card, part: str, target: Target) -> None:
    """Completes the folder of one version of one Triton model."""
    if part == "card" or target.backend == "python":
        module = "card_model" if part == "card" else "graph_model"
        (version / "backend").mkdir(exist_ok=True)
        for folder in (version, version / "backend"):
            # A file in this folder's place. Triton would take Python's cache for a changed model.
            _update(folder / "__pycache__", "")
        for source in BACKEND_CODE.glob("*.py"):
            _update(version / "backend" / source.name, source.read_text())
        _update(version / "model.py", f"from backend.{module} import TritonPythonModel\n")
    else:
        from .gpu_graph import write_gpu_graph

        half = target.precision != "f32"
        write_gpu_graph(version / "model.onnx", version / GPU_FILE, card.shapes(part), half=half)


def _update(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, since Triton reloads a model whose files were touched."""
    if not path.exists() or path.read_text() != text:
        with replacing(path) as partial:
            partial.write_text(text)
