"""Runs the graphs in this process, for `classify` and for platforms with no Triton."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from ..errors import InferenceFailed
from ..settings import Settings
from .card import ModelCard, Part
from .engine import Tensors
from .graph import Graph
from .repository import Repository


class LocalEngine:
    def __init__(self, settings: Settings) -> None:
        self._precision = settings.precision
        self._repository = Repository(settings.repository)
        self._card = self._repository.require(settings.model)
        self._graphs: dict[Part, Graph] = {}
        # One graph at a time: each already uses every core.
        self._thread = ThreadPoolExecutor(1)

    async def card(self) -> ModelCard:
        return self._card

    async def run(self, card: ModelCard, part: Part, inputs: Tensors) -> Tensors:
        return await asyncio.wrap_future(self._thread.submit(self._run, part, inputs))

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _run(self, part: Part, inputs: Tensors) -> Tensors:
        try:
            # Loaded on first use, so a file of titles never pays for the image graph.
            if part not in self._graphs:
                path = self._repository.graph_file(self._card, part)
                self._graphs[part] = Graph(path, self._precision)
            return self._graphs[part](inputs)
        except RuntimeError as error:
            raise InferenceFailed(str(error)) from error
