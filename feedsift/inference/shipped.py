"""The weights that come with feedsift."""

import hashlib
from pathlib import Path

from .triton_configs import TEMPLATES

# In a model repository, this version of a shipped name always holds the shipped weights.
SHIPPED_VERSION = 1
_FOLDER = TEMPLATES / "weights"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.safetensors"))


def shipped_weights(name: str) -> Path | None:
    path = _FOLDER / f"{name}.safetensors"
    return path if path.is_file() else None


def digest_of(checkpoint: Path) -> str:
    with checkpoint.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
