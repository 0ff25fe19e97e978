"""`feedsift rollback`: puts an earlier version of a model back in service.

The earlier files are added again as a new version. Version numbers therefore only grow, and Triton
and the workers follow a rollback as they follow any rollout.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from feedsift.errors import FeedsiftError
from feedsift.inference.card import Card
from feedsift.inference.repository import Repository
from feedsift.inference.shipped import SHIPPED_VERSION, shipped_weights
from feedsift.inference.triton_configs import Target


def roll_back(repository: Repository, name: str, version: int | None, target: Target) -> Card:
    """Without `version`, goes one step back. Doing that again goes further, and never forward."""
    stored = repository.versions(name)
    if not stored:
        raise FeedsiftError(f"there is no model `{name}` in {repository.root}")
    known = sorted({*stored, *([SHIPPED_VERSION] if shipped_weights(name) else [])})
    if version is None:
        current = _first_exported_as(repository, name, stored[-1])
        version = max((number for number in known if number < current), default=None)
    if version not in known:
        problem = f"no version {version}" if version else "nothing earlier to go back to"
        listed = ", ".join(map(str, known))
        raise FeedsiftError(f"`{name}` has {problem}. Its versions, for `--to`: {listed}")
    if version not in stored:
        _export_shipped(repository, name, target)
    card = repository.card(name, version)
    with TemporaryDirectory() as folder:
        staged = Path(folder, "staged")
        for part in card.parts:
            shutil.copytree(repository.folder(name, part, version), staged / part)
        restored = card.model_copy(update={"restores": card.restores or version})
        return repository.add(restored, staged, target)


def _first_exported_as(repository: Repository, name: str, version: int) -> int:
    try:
        return repository.card(name, version).restores or version
    except FeedsiftError:
        # A damaged version is the very thing to roll back from.
        return version


def _export_shipped(repository: Repository, name: str, target: Target) -> None:
    # Only this case needs torch, which takes seconds to load.
    from feedsift.models.checkpoint import Checkpoint

    from .exporter import export

    export(Checkpoint.open(shipped_weights(name) or name), name, repository, target)
