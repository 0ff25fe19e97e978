"""Exports a shipped model the first time that it is asked for."""

import os
import subprocess
import sys

from filelock import FileLock

from feedsift.common.terminal import say, warn
from feedsift.errors import FeedsiftError
from feedsift.inference.card import Card
from feedsift.inference.repository import Repository
from feedsift.inference.shipped import SHIPPED_VERSION, shipped_digest
from feedsift.settings import Settings

from .processes import feedsift_command


def prepare_model(repository: Repository, name: str, device: str = "cpu") -> Card:
    """The newest version. A shipped model is exported first if it is missing or outdated.

    For the `device` "cuda", so is one that was exported only for a CPU.
    """
    if _needs_export(repository, name, device):
        repository.root.mkdir(parents=True, exist_ok=True)
        with FileLock(repository.root / ".lock"):
            if _needs_export(repository, name, device):
                _export(repository, name, device)
    return repository.require(name)


def prepare_local_engine(
    settings: Settings, *other_models: str | None, matching: bool = False
) -> None:
    """Call this before opening an engine. It does nothing if Triton runs the models."""
    if settings.engine == "local":
        for name in filter(None, (settings.model, *other_models)):
            prepare_model(Repository(settings.repository), name)
        if matching:
            prepare_matcher(settings)


def prepare_matcher(settings: Settings) -> list[Card]:
    """Gives its card, if there is one. Only banks need it, so a failure stops nothing yet."""
    try:
        return (
            [prepare_model(Repository(settings.repository), settings.matcher)]
            if settings.matcher
            else []
        )
    except (FeedsiftError, OSError) as error:
        warn(f"No bank can be used, because {error}")
        return []


def _needs_export(repository: Repository, name: str, device: str) -> bool:
    digest, card = shipped_digest(name), repository.newest(name)
    if digest is None or card is None:
        return digest is not None
    lacks_program = device == "cuda" and not repository.is_ready_for_gpu(card)
    return card.version == SHIPPED_VERSION and (lacks_program or card.digest != digest)


def _export(repository: Repository, name: str, device: str) -> None:
    say(f"Preparing the `{name}` model. Its encoders are downloaded and exported only once.")
    # In a process of its own, so that this one never holds torch.
    command = feedsift_command("export", name, "--model-repo", repository.root)
    env = os.environ | {"FEEDSIFT_DEVICE": device}
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=env).returncode:
        raise FeedsiftError(f"the `{name}` model could not be exported")
