"""The contract between a judge and whatever runs the graphs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Protocol

from feedsift.model_repo.backend.splitting import Tensors, run_by_bucket

from ..settings import Settings
from ..titles import BUCKETS
from .card import ModelCard, Part


class Engine(Protocol):
    """Runs the two graphs of a model, on a batch.

    The title graph takes `ids` and gives `logits` and `context`. The image graph takes that
    `context` and `pixels`, and gives `logits`.
    """

    async def card(self) -> ModelCard:
        """The newest version that is ready. Raises `Unavailable` if there is none."""

    async def run(self, card: ModelCard, part: Part, inputs: Tensors) -> Tensors:
        """Raises `Unavailable` if nothing answered, and `InferenceFailed` if an error did."""

    async def close(self) -> None: ...


class InProcessEngine(ABC):
    """Runs one batch at a time: each already uses every core."""

    def __init__(self, card: ModelCard) -> None:
        self._card = card
        self._thread = ThreadPoolExecutor(1)

    async def card(self) -> ModelCard:
        return self._card

    async def run(self, card: ModelCard, part: Part, inputs: Tensors) -> Tensors:
        run = partial(self._run, card, part)
        running = self._thread.submit(run_by_bucket, run, inputs, card.pad_id, BUCKETS)
        return await asyncio.wrap_future(running)

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @abstractmethod
    def _run(self, card: ModelCard, part: Part, inputs: Tensors) -> Tensors: ...


@asynccontextmanager
async def open_engine(settings: Settings) -> AsyncIterator[Engine]:
    engine: Engine
    if settings.engine == "triton":
        from .triton import TritonEngine

        engine = TritonEngine(settings)
    else:
        from .local import LocalEngine

        engine = LocalEngine(settings, follow=True)
    try:
        yield engine
    finally:
        await engine.close()
