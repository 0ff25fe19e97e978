"""Posts a second at each batch size, through Triton and in eager PyTorch. Made for a GPU."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from feedsift.inference.engines import open_engine
from feedsift.inference.model import Model
from feedsift.models.checkpoint import Checkpoint
from feedsift.settings import Settings

from .eager import Eager
from .traffic import Traffic

_MOST_IN_A_REQUEST = 64


async def _through_triton(settings: Settings, posts: list, batch: int) -> tuple[np.ndarray, float]:
    """With `batch` posts under way at a time. The first pass warms each shape up."""
    async with open_engine(settings) as engine:
        model = Model(engine, await engine.card(), min(batch, _MOST_IN_A_REQUEST))
        room = asyncio.Semaphore(batch)

        async def logits(ids: np.ndarray, pixels: np.ndarray) -> np.ndarray:
            async with room:
                context = (await model.infer("title", {"ids": ids}))["context"]
                outputs = await model.infer("image", {"context": context, "pixels": pixels})
            return outputs["logits"]

        for _ in range(2):
            started = time.perf_counter()
            found = await asyncio.gather(*(logits(*post) for post in posts))
    return np.stack(found), time.perf_counter() - started


def _second_pass(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    work()
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def by_batch_size(
    settings: Settings, checkpoint: Checkpoint, traffic: Traffic, seed: int, sizes: list[int]
) -> Iterator[tuple[str, str, dict]]:
    eager = Eager(checkpoint, settings.device)
    prepared = eager.prepare(traffic.draw(4 * max(sizes), seed))
    for size in sizes:
        posts = prepared[: 100 * size]
        title = f"{settings.model} on {settings.device}, batch {size}"
        expected, seconds = _second_pass(partial(eager.top_classes, posts, size))
        yield title, "eager float32", {"posts_per_second": len(posts) / seconds}
        _, seconds = _second_pass(partial(eager.top_classes, posts, size, bf16=True))
        yield title, "eager bfloat16", {"posts_per_second": len(posts) / seconds}
        logits, seconds = asyncio.run(_through_triton(settings, posts, size))
        same = np.mean(eager.scaling.scores(logits).argmax(1) == expected)
        yield title, "feedsift", {"posts_per_second": len(posts) / seconds, "same_top_class": same}
