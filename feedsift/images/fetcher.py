"""Fetches images from strangers' URLs, with retries, and only once for posts that share one."""

import asyncio
import random
from contextlib import ExitStack
from functools import partial
from typing import Self

from feedsift.settings import Settings

from .downloader import Downloader
from .shared_download import DownloadResult, SharedDownload


class ImageFetcher:
    """Open it with `async with`. Every fetch ends within a bounded time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._downloader = Downloader(settings)
        self._running: dict[str, SharedDownload] = {}

    async def __aenter__(self) -> Self:
        await self._downloader.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        for download in self._running.values():
            download.task.cancel()
        await self._downloader.__aexit__()

    async def fetch(self, url: str) -> bytes:
        """Returns the body, or raises `UnusableImage`."""
        with ExitStack() as in_use:
            return await self.fetch_holding_memory(url, in_use)

    async def fetch_holding_memory(self, url: str, in_use: ExitStack) -> bytes:
        """Like `fetch`, but a large body counts against the memory limit until `in_use` ends.

        That keeps downloads from running ahead of the decoders.
        """
        if url not in self._running:
            self._running[url] = download = SharedDownload(partial(self._with_retries, url))
            download.task.add_done_callback(lambda _: self._running.pop(url))
        return await self._running[url].join(in_use)

    async def _with_retries(self, url: str, slots: ExitStack) -> DownloadResult:
        # A plain loop, because tenacity would cost a twentieth of the worker's CPU time here.
        result = await self._downloader.attempt(url, slots)
        for retry in range(self._settings.image_attempts - 1):
            if result != "unavailable":
                break
            await asyncio.sleep(random.uniform(0, min(2**retry, 10) / 2))
            result = await self._downloader.attempt(url, slots)
        return result
