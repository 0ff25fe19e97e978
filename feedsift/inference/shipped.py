"""The models that come with feedsift: classifiers' weights, and the recipes of matchers."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from .card import ClaimScoring
from .triton_configs import TEMPLATES

# In a model repository, this version of a shipped name always holds the shipped weights.
SHIPPED_VERSION = 1
_FOLDER = TEMPLATES / "weights"


class MatcherRecipe(NamedTuple):
    claim_encoder: str
    picture_encoder: str = "facebook/dinov2-small"
    picture_size: int = 126


MATCHERS = {
    "matcher": MatcherRecipe("sentence-transformers/all-MiniLM-L6-v2"),
    "matcher-multilingual": MatcherRecipe(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    ),
}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.safetensors"))


def claim_scoring_file(matcher: str) -> Path:
    return _FOLDER / f"{matcher}.json"


def claim_scoring(matcher: str) -> ClaimScoring:
    """Until one has been fitted for this matcher, a cautious one."""
    path = claim_scoring_file(matcher)
    return ClaimScoring.model_validate_json(path.read_bytes()) if path.exists() else ClaimScoring()


def shipped_digest(name: str) -> str | None:
    """What the card of this name's shipped version says, or None if there is no such version."""
    if name in MATCHERS:
        return hashlib.sha256(repr((MATCHERS[name], claim_scoring(name))).encode()).hexdigest()
    weights = shipped_weights(name)
    return digest_of(weights) if weights else None


def shipped_weights(name: str) -> Path | None:
    path = _FOLDER / f"{name}.safetensors"
    return path if path.is_file() else None


def digest_of(checkpoint: Path) -> str:
    with checkpoint.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
