"""Runs the graphs in this process, for `classify` and for platforms with no Triton."""

from functools import lru_cache
from pathlib import Path

from feedsift.errors import InferenceFailed
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.model_repo.backend.splitting import Tensors, run_batch
from feedsift.settings import Settings

from .card import Card, Part
from .engine import InProcessEngine
from .repository import Repository

# Both graphs of two versions, since posts of the old one are still under way in a rollout. That is
# also as many as a matcher has.
_LOADED_GRAPHS = 4


class LocalEngine(InProcessEngine):
    """With `follow`, a version that is exported later takes over, as it does on Triton."""

    def __init__(self, settings: Settings, *, follow: bool = False) -> None:
        self._follow = follow
        self._settings = settings
        self._repository = Repository(settings.repository)
        # Loaded on first use, so a file of titles never pays for the image graph.
        self._graph = lru_cache(_LOADED_GRAPHS)(self._load)
        super().__init__(self._repository.require(settings.model))

    async def card(self) -> Card:
        if self._follow:
            newest = max(self._repository.versions(self._card.name), default=0)
            if newest > self._card.version:
                self._card = self._repository.card(self._card.name, newest)
        return self._card

    def _load(self, path: Path) -> OpenVinoSession:
        return OpenVinoSession(path, self._settings.precision, 0, self._settings.feature_cache_mb)

    def _run(self, card: Card, part: Part, inputs: Tensors) -> Tensors:
        try:
            return run_batch(self._graph(self._repository.graph_file(card, part)), inputs)
        except RuntimeError as error:
            raise InferenceFailed(str(error)) from error
