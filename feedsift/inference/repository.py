"""A Triton model repository on disk.

A feedsift model NAME is three Triton models with the same version numbers: NAME_title and
NAME_image hold one ONNX graph each, and NAME_card tells workers how to use them.
"""

import hashlib
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from filelock import FileLock

from ..errors import FeedsiftError
from ..stack.processes import feedsift_command
from ..terminal import say
from ..titles import BUCKETS
from .card import ModelCard, Part

TEMPLATES = Path(str(files("feedsift.model_repo")))
SHIPPED_VERSION = 1


def shipped_weights(name: str) -> Path | None:
    path = TEMPLATES / "weights" / f"{name}.safetensors"
    return path if path.is_file() else None


def digest_of(checkpoint: Path) -> str:
    with checkpoint.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        return sorted(folder.name.removesuffix("_card") for folder in self.root.glob("*_card"))

    def newest(self, name: str) -> ModelCard | None:
        cards = [p for p in self.root.glob(f"{name}_card/*/card.json") if p.parent.name.isdecimal()]
        if not cards:
            return None
        path = max(cards, key=lambda card: int(card.parent.name))
        return ModelCard.model_validate_json(path.read_bytes())

    def graph_file(self, card: ModelCard, part: Part) -> Path:
        return self.root / f"{card.name}_{part}" / str(card.version) / "model.onnx"

    def next_version(self, name: str) -> int:
        newest = self.newest(name)
        reserved = SHIPPED_VERSION if shipped_weights(name) else 0
        return max(newest.version if newest else 0, reserved) + 1

    def require(self, name: str) -> ModelCard:
        """The newest version. A shipped model is exported first if it is missing or outdated."""
        if self._needs_export(name):
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / ".lock"):
                if self._needs_export(name):
                    self._export_shipped(name)
        card = self.newest(name)
        if card is None:
            shipped = (path.stem for path in (TEMPLATES / "weights").glob("*.safetensors"))
            known = ", ".join(sorted({*shipped, *self.names()}))
            raise FeedsiftError(f"there is no model `{name}` in {self.root}. Models: {known}")
        return card

    def add(self, card: ModelCard, staged: Path) -> None:
        """Moves in `staged/<part>/model.onnx`. The card goes last, and makes the version count."""
        (staged / "card").mkdir()
        (staged / "card" / "card.json").write_text(card.model_dump_json(), encoding="utf-8")
        self.root.mkdir(parents=True, exist_ok=True)
        # A copy from another disk takes time, and Triton must not load half a file.
        with TemporaryDirectory(prefix=".incoming-", dir=self.root) as incoming:
            for part in (*card.parts, "card"):
                self._add_backend_code(Path(shutil.move(staged / part, incoming)), part)
            for part in (*card.parts, "card"):
                target = self.root / f"{card.name}_{part}" / str(card.version)
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(exist_ok=True)
                Path(incoming, part).rename(target)

    def configure(self, name: str, backend: str = "python", precision: str = "auto") -> None:
        """Writes the configs, and this release's backend code, for the newest version."""
        card = self.newest(name)
        assert card is not None
        values = {
            "precision": precision,
            "pad_id": card.pad_id,
            "buckets": [*BUCKETS],
            "shortest": BUCKETS[0],
            "longest": BUCKETS[-1],
            "context_tokens": card.context_shape[0],
            "context_width": card.context_shape[1],
            "image_size": card.image_size,
        }
        for part in (*card.parts, "card"):
            pieces = [part] if part == "card" else [part, backend]
            text = "\n".join((TEMPLATES / "configs" / f"{p}.pbtxt").read_text() for p in pieces)
            folder = self.root / f"{name}_{part}"
            # Two processes with half the cores each waste less than one that splits every image.
            instances = 2 if part == "image" else 1
            _update(folder / "config.pbtxt", Template(text).substitute(values, instances=instances))
            self._add_backend_code(folder / str(card.version), part)

    def _add_backend_code(self, version: Path, part: str) -> None:
        # A file in this folder's place. Triton would take Python's cache for a changed model.
        _update(version / "__pycache__", "")
        if part == "card":
            _update(version / "model.py", (TEMPLATES / "card_model.py").read_text())
        else:
            _update(version / "model.py", (TEMPLATES / "graph_model.py").read_text())
            for name in ("graph.py", "pieces.py"):
                _update(version / name, Path(__file__).with_name(name).read_text())
            _update(version / "cuda_graph.py", (TEMPLATES / "cuda_graph.py").read_text())

    def _needs_export(self, name: str) -> bool:
        weights, card = shipped_weights(name), self.newest(name)
        if weights is None:
            return False
        return card is None or (
            card.version == SHIPPED_VERSION and card.digest != digest_of(weights)
        )

    def _export_shipped(self, name: str) -> None:
        say(f"Preparing the `{name}` model. Its encoders are downloaded and exported only once.")
        # In a process of its own, so that this one never holds torch.
        command = feedsift_command("export", name, "--model-repo", self.root)
        if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__).returncode:
            raise FeedsiftError(f"the `{name}` model could not be exported")


def _update(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, since Triton reloads a model whose files were touched."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
