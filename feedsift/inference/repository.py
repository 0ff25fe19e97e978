"""A Triton model repository on disk.

A feedsift model NAME is three Triton models with the same version numbers: NAME_title and
NAME_image hold one ONNX graph each, and NAME_card tells workers how to use them.
"""

import shutil
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from feedsift.errors import FeedsiftError
from feedsift.model_repo.backend.splitting import PROGRAM_FILE
from feedsift.settings import Settings

from .card import Card, MatcherCard, Part, parse_card
from .devices import wants_gpu
from .shipped import SHIPPED_VERSION, shipped_digest, shipped_names
from .triton_configs import Backend, Target, backend_in, write_backend_files, write_config


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        names = (folder.name.removesuffix("_card") for folder in self.root.glob("*_card"))
        return sorted(name for name in names if self.versions(name))

    def versions(self, name: str) -> list[int]:
        """The oldest first."""
        folders = (card.parent.name for card in self.root.glob(f"{name}_card/*/card.json"))
        return sorted(int(folder) for folder in folders if folder.isdecimal())

    def card(self, name: str, version: int) -> Card:
        path = self.folder(name, "card", version) / "card.json"
        try:
            return parse_card(path.read_bytes())
        except ValidationError:
            raise FeedsiftError(f"{path} is not a model card that this release can read") from None

    def newest(self, name: str) -> Card | None:
        versions = self.versions(name)
        return self.card(name, versions[-1]) if versions else None

    def folder(self, name: str, part: str, version: int) -> Path:
        return self.root / f"{name}_{part}" / str(version)

    def graph_file(self, card: Card, part: Part) -> Path:
        return self.folder(card.name, part, card.version) / "model.onnx"

    def is_ready_for_gpu(self, card: Card) -> bool:
        """Whether it has the form that `serve` needs for that. A matcher stays on the CPU."""
        return isinstance(card, MatcherCard) or all(
            self.graph_file(card, p).with_name(PROGRAM_FILE).exists() for p in card.parts
        )

    def target(self, name: str, settings: Settings, backend: Backend | None = None) -> Target:
        """What a new version is exported for. One that follows a version for a GPU is for a GPU."""
        backend = backend or self.backend(name)
        follows_one = any(self.root.glob(f"{name}_title/*/{PROGRAM_FILE}"))
        gpu = backend == "python" and (follows_one or wants_gpu(settings))
        return Target(backend, settings.precision, gpu)

    def backend(self, name: str) -> Backend:
        """The backend that this model is configured for, or else that of the other models."""
        configs = [*self.root.glob(f"{name}_title/config.pbtxt")]
        configs += sorted(self.root.glob("*_title/config.pbtxt"))
        return backend_in(configs[0]) if configs else "python"

    def require(self, name: str) -> Card:
        """The newest version. If there is none, the error lists the models that exist."""
        card = self.newest(name)
        if card is None:
            known = ", ".join(sorted({*shipped_names(), *self.names()}))
            raise FeedsiftError(f"there is no model `{name}` in {self.root}. Models: {known}")
        return card

    def add[Kind: Card](
        self, card: Kind, staged: Path, target: Target, version: int | None = None
    ) -> Kind:
        """Moves in each `staged/<part>` as `version`, or else as the next one. Returns its card.

        The card goes last, and makes the version count. It is safe under a running Triton.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".adding.lock"):
            card = card.model_copy(update={"version": version or self._next_version(card.name)})
            (staged / "card").mkdir()
            (staged / "card" / "card.json").write_text(card.model_dump_json(), encoding="utf-8")
            for part in (*card.parts, "card"):
                write_backend_files(staged / part, card, part, target)
            # A copy from another disk takes time, and Triton must not load half a file.
            incoming = self.root / ".incoming"
            for left_by_a_killed_export in self.root.glob(".incoming*"):
                shutil.rmtree(left_by_a_killed_export, ignore_errors=True)
            shutil.move(staged, incoming)
            is_newest = card.version >= max(self.versions(card.name), default=0)
            for part in (*card.parts, "card"):
                folder = self.folder(card.name, part, card.version)
                shutil.rmtree(folder, ignore_errors=True)
                folder.parent.mkdir(exist_ok=True)
                (incoming / part).rename(folder)
                if is_newest:
                    write_config(folder.parent, card, part, target)
            incoming.rmdir()
        return card

    def configure(self, name: str, target: Target) -> None:
        """Writes the configs, and this release's backend files, for the newest version."""
        card = self.card(name, self.versions(name)[-1])
        for part in (*card.parts, "card"):
            folder = self.folder(name, part, card.version)
            write_backend_files(folder, card, part, target)
            write_config(folder.parent, card, part, target)

    def _next_version(self, name: str) -> int:
        reserved = SHIPPED_VERSION if shipped_digest(name) else 0
        return max([reserved, *self.versions(name)]) + 1
