"""What `export` writes for NVIDIA's container, checked by that container's own rules."""

import shutil

import numpy as np
import onnx
import pytest
from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup

from feedsift.images.preparation import prepare_image
from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import GPU_FILE, TEMPLATES, Target
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.stack.samples import SAMPLES
from feedsift.stack.shipped_models import prepare_model
from feedsift.text.tokenizing import TitleTokenizer
from tests.support.models import command
from tests.support.onnx_backend import open_session, read_config, refusals, warm_up_inputs
from tests.support.servers import CACHE
from tests.support.tools import slow

SHIPPED = sorted(path.stem for path in (TEMPLATES / "weights").glob("*.safetensors"))


def weight_types(path):
    """The types of the graph's large constants."""
    weights = onnx.load(path).graph.initializer
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    return {w.data_type for w in weights if w.data_type in floats and np.prod(w.dims) > 1000}


# test_architectures.py always applies the rules to small models of each shipped kind.
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "default" else slow) for name in SHIPPED]
)
def test_the_backend_accepts_a_shipped_model_which_scores_as_on_a_cpu(name, tmp_path):
    card = prepare_model(Repository(CACHE / "model_repo"), name)
    for model in (CACHE / "model_repo").glob(f"{name}_*"):
        shutil.copytree(model, tmp_path / model.name, ignore=shutil.ignore_patterns("int8.*"))
    repository = Repository(tmp_path)
    repository.configure(name, Target("onnxruntime"))

    tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
    inputs = {"ids": np.stack([tokenize("Beam me up"), tokenize("This socket looks worried")])}
    for part in card.parts:
        version = repository.folder(name, part, card.version)
        config = read_config(version.parent)
        session = open_session(config, version)
        assert refusals(config, session) == set()
        for sample in warm_up_inputs(config):
            session.run(["logits"], sample)
        assert weight_types(version / GPU_FILE) == {onnx.TensorProto.FLOAT16}

        expected = OpenVinoSession(version / "model.onnx", "f32")(inputs)
        (logits,) = session.run(["logits"], inputs)
        scaling = getattr(card.calibration, part)
        assert scaling.scores(logits) == pytest.approx(scaling.scores(expected["logits"]), abs=0.01)
        files = [(SAMPLES / f"demo-{sample}.jpg").read_bytes() for sample in ("saucer", "socket")]
        pixels = np.stack([prepare_image(file, card.image_size or 8) for file in files])
        inputs = {"context": expected.get("context"), "pixels": pixels}
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("backend", ["onnxruntime", "tensorrt"])
def test_later_versions_keep_the_repositorys_backend(checkpoint, tmp_path, backend):
    command("export", checkpoint, "--model-repo", tmp_path, "--backend", backend)
    command("export", checkpoint, "--model-repo", tmp_path)
    command("export", checkpoint, "--model-repo", tmp_path, "--name", "candidate")
    command("rollback", "--model", "mbert", "--model-repo", tmp_path)
    repository = Repository(tmp_path)
    # Version 1 of `mbert` belongs to the shipped weights.
    assert repository.versions("mbert") == [2, 3, 4]
    for name, version in (("mbert", 4), ("candidate", 1)):
        for part in ("title", "image"):
            folder = repository.folder(name, part, version)
            config = read_config(folder.parent)
            assert refusals(config, open_session(config, folder)) == set()
            assert (config.backend, config.instance_group[0].kind) == (
                "onnxruntime",
                ModelInstanceGroup.KIND_GPU,
            )
            assert config.HasField("dynamic_batching") and config.model_warmup
            assert config.HasField("optimization") == (backend == "tensorrt")
    # TensorRT takes uint8 only as an input that is cast at once.
    nodes = onnx.load(folder / GPU_FILE).graph.node
    assert {node.op_type for node in nodes if "pixels" in node.input} == {"Cast"}


def test_float16_is_the_default_and_the_rules_refuse_an_open_size(checkpoint, tmp_path):
    version = tmp_path / "tiny_image" / "1"
    command("export", checkpoint, "--name", "tiny", "--model-repo", tmp_path)
    for precision, expected in (("f32", "FLOAT"), ("auto", "FLOAT16")):
        Repository(tmp_path).configure("tiny", Target("tensorrt", precision))
        assert weight_types(version / GPU_FILE) == {getattr(onnx.TensorProto, expected)}
    config = read_config(version.parent)
    config.input[1].dims[0] = config.output[0].dims[0] = -1
    assert refusals(config, open_session(config, version)) == {"pixels", "logits"}
