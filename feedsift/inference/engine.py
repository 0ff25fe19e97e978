"""The contract between a judge and whatever runs the graphs."""

import asyncio
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from feedsift.model_repo.backend.splitting import Tensors, run_by_bucket
from feedsift.text.tokenizing import BUCKETS

from .card import Card, Part


class Engine(Protocol):
    """Runs the two graphs of a model, on a batch.

    The title graph takes `ids` and gives `logits` and `context`. The image graph takes that
    `context` and `pixels`, and gives `logits`.
    """

    async def card(self) -> Card:
        """The newest version that is ready. Raises `Unavailable` if there is none."""

    async def run(self, card: Card, part: Part, inputs: Tensors) -> Tensors:
        """Runs one graph on a batch.

        Raises `Unavailable` if there was no answer, and `InferenceFailed` if the answer was an
        error.
        """

    async def close(self) -> None: ...


class InProcessEngine(ABC):
    """Runs one batch at a time in a thread, since each batch uses every core."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._thread = ThreadPoolExecutor(1)

    async def card(self) -> Card:
        return self._card

    async def run(self, card: Card, part: Part, inputs: Tensors) -> Tensors:
        run = partial(self._run, card, part)
        running = self._thread.submit(run_by_bucket, run, inputs, card.pad_id, BUCKETS)
        return await asyncio.wrap_future(running)

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @abstractmethod
    def _run(self, card: Card, part: Part, inputs: Tensors) -> Tensors: ...
