"""Posts a second at each batch size, through Triton and in eager PyTorch. Made for a GPU."""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import torch

from feedsift.models.checkpoint import Checkpoint
from feedsift.settings import Settings

from .eager import Eager
from .traffic import Traffic
from .triton_clients import Clients

_BATCHES = {"cuda": 40, "cpu": 2}
_MOST_FOR_EAGER = 2048


def by_batch_size(
    settings: Settings, checkpoint: Checkpoint, traffic: Traffic, sizes: list[int]
) -> Iterator[tuple[str, str, dict]]:
    """Both sides get prepared posts, sorted by the length of their titles."""
    eager, name = Eager(checkpoint, settings.device), f"{settings.model} on {settings.device}"
    prepared = eager.prepare(traffic.examples)
    prepared.sort(key=lambda post: len(post[0]))
    with closing(Clients(settings, max(sizes))) as clients:
        if checkpoint.header.trained_on:
            yield name, "feedsift", _agreement(eager, clients, prepared, min(max(sizes), 64))
        for size in sizes:
            title, count = f"{name}, batch {size}", _BATCHES[settings.device] * size
            posts = _spread(prepared, min(count, _MOST_FOR_EAGER))
            yield title, "eager float32", _eager_speed(eager, posts, size, bf16=False)
            yield title, "eager bfloat16", _eager_speed(eager, posts, size, bf16=True)
            _, seconds = clients.run(_spread(prepared, 4 * count), size)
            yield title, "feedsift", _speed(4 * count, size, seconds)


def _spread(posts: list, count: int) -> list:
    """So many posts, taken evenly from the list and in its order."""
    return [posts[index] for index in np.linspace(0, len(posts) - 1, count, dtype=int)]


def _speed(posts: int, size: int, seconds: float) -> dict[str, float]:
    return {"posts_per_second": posts / seconds, "ms_a_batch": 1000 * seconds * size / posts}


def _eager_speed(eager: Eager, posts: list, size: int, *, bf16: bool) -> dict[str, float]:
    # The first pass lets PyTorch choose its kernels for each shape.
    eager.top_classes(posts, size, bf16=bf16)
    started = time.perf_counter()
    eager.top_classes(posts, size, bf16=bf16)
    return _speed(len(posts), size, time.perf_counter() - started)


def _agreement(eager: Eager, clients: Clients, posts: list, size: int) -> dict[str, float]:
    # By default, PyTorch runs convolutions on a GPU with fewer bits than float32 has.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = eager.top_classes(posts, size)
    found = eager.scaling.scores(clients.run(posts, size)[0]).argmax(1)
    return {"posts": len(posts), "same_top_class": np.mean(found == expected)}
