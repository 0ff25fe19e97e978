"""A pool of processes that decode images, outside the GIL and where a crash does no harm."""

import asyncio
import os

import numpy as np

from feedsift.common.batching import Batcher
from feedsift.common.logs import log
from feedsift.errors import UnusableImage

from .decoder_process import DecoderDied, DecoderProcess, Job, MemoryFile
from .preparation import LARGE_BYTES, Pixels
from .result_cache import ResultCache

_MAX_PROCESSES = 4
_IMAGES_AT_ONCE = 16
# Several times what an image at the pixel limit needs.
MAX_CPU_SECONDS = 20


class Decoder:
    """Decodes small images in batches, so that they also reach the model together."""

    def __init__(self, max_cpu_seconds: float = MAX_CPU_SECONDS) -> None:
        large_image_lock, processes = MemoryFile(), min(_MAX_PROCESSES, os.process_cpu_count() or 1)
        self._all = [DecoderProcess(large_image_lock, max_cpu_seconds) for _ in range(processes)]
        self._idle: asyncio.LifoQueue[DecoderProcess] = asyncio.LifoQueue()
        for process in self._all:
            self._idle.put_nowait(process)
        self._batcher: Batcher[Job, bytes] = Batcher(self._run, _IMAGES_AT_ONCE, processes)
        self._cache = ResultCache()

    async def start(self) -> None:
        """Starts the processes ahead of need. Call it before `prepare`, or not at all."""
        await asyncio.gather(*(process.start() for process in self._all))

    async def prepare(self, data: bytes, size: int) -> Pixels:
        """Gives the image as a square of `size` RGB pixels, or raises `UnusableImage`."""
        pixels = await self._submit(Job(data, size))
        return np.frombuffer(pixels, np.uint8).reshape(size, size, 3)

    async def thumbnail(self, data: bytes, size: int) -> bytes:
        """Gives a new JPEG whose shorter side has `size` pixels, or raises `UnusableImage`."""
        return await self._submit(Job(data, size, as_thumbnail=True))

    async def _submit(self, job: Job) -> bytes:
        if len(job.data) <= LARGE_BYTES:
            return await self._batcher.submit(job)
        # A large file goes alone, so that it delays no others and its memory is freed early.
        (result,) = await self._run([job])
        if isinstance(result, UnusableImage):
            raise UnusableImage(result.problem)
        return result

    async def _run(self, jobs: list[Job]) -> list[bytes | UnusableImage]:
        process = await self._idle.get()
        try:
            # Asked only now, so that copies that queued behind their first are found too.
            known = [*map(self._cache.get, jobs)]
            new = [job for job, result in zip(jobs, known, strict=True) if result is None]
            decoded = await _together(process, new) if new else []
        finally:
            self._idle.put_nowait(process)
        for job, result in zip(new, decoded, strict=True):
            if isinstance(result, bytes):
                self._cache.put(job, result)
        return [decoded.pop(0) if result is None else result for result in known]


async def _together(process: DecoderProcess, jobs: list[Job]) -> list[bytes | UnusableImage]:
    try:
        return await process.run(jobs)
    except DecoderDied:
        log.warning("a decoder ended; trying its images one by one", images=len(jobs))
        # The process may just have been killed. An image is blamed only if it fails alone.
        return [await _alone(process, job) for job in jobs]


async def _alone(process: DecoderProcess, job: Job) -> bytes | UnusableImage:
    try:
        return (await process.run([job]))[0]
    except DecoderDied:
        return UnusableImage("unreadable")
