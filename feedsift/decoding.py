"""Prepares images in other processes, which need no share of Python's lock and may crash."""

import asyncio
import os

from .batching import Batcher
from .decoder_process import DecoderDied, DecoderProcess, Job, MemoryFile
from .images import LARGE_BYTES, Pixels, UnusableImage
from .logs import log

_MAX_PROCESSES = 4
_IMAGES_AT_ONCE = 16
# Several times what an image at the pixel limit needs.
MAX_CPU_SECONDS = 20


class Decoder:
    """Small images go in batches, and so reach the model together. Processes start when needed."""

    def __init__(self, max_cpu_seconds: float = MAX_CPU_SECONDS) -> None:
        large_turn, processes = MemoryFile(), min(_MAX_PROCESSES, os.process_cpu_count() or 1)
        self._all = [DecoderProcess(large_turn, max_cpu_seconds) for _ in range(processes)]
        self._idle: asyncio.LifoQueue[DecoderProcess] = asyncio.LifoQueue()
        for process in self._all:
            self._idle.put_nowait(process)
        self._batcher: Batcher[Job, Pixels] = Batcher(self._run, _IMAGES_AT_ONCE, processes)

    async def start(self) -> None:
        """Spares the first images the wait. Call it before `prepare`, or not at all."""
        await asyncio.gather(*(process.start() for process in self._all))

    async def prepare(self, data: bytes, size: int) -> Pixels:
        """Raises `UnusableImage`."""
        if len(data) <= LARGE_BYTES:
            return await self._batcher.submit(Job(data, size))
        # Alone, so that it holds up no others, and frees its download's slot when it is done.
        (result,) = await self._run([Job(data, size)])
        if isinstance(result, UnusableImage):
            raise UnusableImage(result.problem)
        return result

    async def _run(self, jobs: list[Job]) -> list[Pixels | UnusableImage]:
        process = await self._idle.get()
        try:
            return await process.prepare(jobs)
        except DecoderDied:
            log.warning("a decoder ended; trying its images one by one", images=len(jobs))
            # It may have been killed, so an image is blamed only if it ends a new process alone.
            return [await _alone(process, job) for job in jobs]
        finally:
            self._idle.put_nowait(process)


async def _alone(process: DecoderProcess, job: Job) -> Pixels | UnusableImage:
    try:
        return (await process.prepare([job]))[0]
    except DecoderDied:
        return UnusableImage("unreadable")
