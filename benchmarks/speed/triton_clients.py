"""Processes that keep a number of prepared posts under way on Triton, as workers do."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

import numpy as np
import uvloop

from feedsift.inference.engines import open_engine
from feedsift.inference.model import Model
from feedsift.settings import Settings


class Clients:
    """Each client has at most a worker's `batch_size` under way, so a large batch takes several."""

    def __init__(self, settings: Settings, largest_batch: int) -> None:
        self._settings, context = settings, multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(self._count(largest_batch), context)
        self._manager = context.Manager()

    def run(self, posts: list, batch: int) -> tuple[np.ndarray, float]:
        """The logits of the posts, and the seconds that they took after a warm-up."""
        count = self._count(batch)
        barrier = self._manager.Barrier(count)
        calls = [
            self._pool.submit(_client, self._settings, posts[n::count], batch // count, barrier)
            for n in range(count)
        ]
        parts, starts, ends = zip(*(call.result() for call in calls), strict=True)
        logits = np.zeros((len(posts), parts[0].shape[1]))
        for number, part in enumerate(parts):
            logits[number::count] = part
        return logits, max(ends) - min(starts)

    def close(self) -> None:
        self._pool.shutdown()
        self._manager.shutdown()

    def _count(self, batch: int) -> int:
        return -(-batch // self._settings.batch_size)


def _client(settings: Settings, posts: list, under_way: int, barrier: Barrier) -> tuple:
    async def run() -> tuple:
        async with open_engine(settings) as engine:
            model = Model(engine, await engine.card(), settings.batch_size)
            await _logits(model, posts[-2 * under_way :], under_way)
            barrier.wait(60)
            started = time.monotonic()
            return await _logits(model, posts, under_way), started, time.monotonic()

    return uvloop.run(run())


async def _logits(model: Model, posts: list, under_way: int) -> np.ndarray:
    found, waiting = {}, enumerate(posts)

    async def one_after_another() -> None:
        for number, (ids, pixels) in waiting:
            context = (await model.infer("title", {"ids": ids}))["context"]
            outputs = await model.infer("image", {"context": context, "pixels": pixels})
            found[number] = outputs["logits"]

    await asyncio.gather(*(one_after_another() for _ in range(under_way)))
    return np.stack([found[number] for number in range(len(posts))])
