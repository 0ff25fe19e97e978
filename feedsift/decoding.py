"""Prepares images in threads. Small ones go in batches, and so reach the model together."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from .batching import Batcher
from .images import LARGE_BYTES, UnusableImage, prepare_image

Pixels = NDArray[np.uint8]

_THREADS = min(4, os.cpu_count() or 1)
_IMAGES_AT_ONCE = 16


class Decoder:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS)
        self._batcher: Batcher[tuple[bytes, int], Pixels] = Batcher(
            lambda images: asyncio.wrap_future(self._threads.submit(_prepare_all, images)),
            _IMAGES_AT_ONCE,
            _THREADS,
        )

    async def prepare(self, data: bytes, size: int) -> Pixels:
        """Raises `UnusableImage`."""
        if len(data) > LARGE_BYTES:
            # Alone, so that it holds up no others, and frees its download's slot when it is done.
            return await asyncio.wrap_future(self._threads.submit(prepare_image, data, size))
        return await self._batcher.submit((data, size))


def _prepare_all(images: list[tuple[bytes, int]]) -> list[Pixels | Exception]:
    results: list[Pixels | Exception] = []
    for data, size in images:
        try:
            results.append(prepare_image(data, size))
        except UnusableImage as error:
            # A new one: its traceback would keep a half-decoded image in memory.
            results.append(UnusableImage(error.problem))
    return results
