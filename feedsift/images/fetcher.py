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

    async def fetch_holding_memory(
        self, url: str, in_use: ExitStack, *, is_new: bool = False
    ) -> bytes:
        """Like `fetch`, but a large body counts against the memory limit until `in_use` ends.

        That keeps downloads from running ahead of the decoders. With `is_new`, a file that is
        not found is asked for again, since a CDN may not have it yet.
        """
        download = self._running.get(url)
        if download is None or download.task.cancelling():
            download = self._running[url] = SharedDownload(partial(self._with_retries, url, is_new))
            download.task.add_done_callback(partial(self._forget, url))
        return await download.join(in_use)

    def is_slow(self, url: str) -> bool:
        return url in self._running and self._running[url].is_slow()

    def _forget(self, url: str, task: asyncio.Task[DownloadResult]) -> None:
        if url in self._running and self._running[url].task is task:
            del self._running[url]

    async def _with_retries(self, url: str, is_new: bool, shared: SharedDownload) -> DownloadResult:
        # A plain loop, because tenacity would cost a twentieth of the worker's CPU time here.
        result = await self._downloader.attempt(url, shared)
        for retry in range(self._settings.image_attempts - 1):
            pause = min(2**retry, 10)
            if result == "unavailable":
                pause = random.uniform(0, pause / 2)
            elif result != "gone" or not is_new:
                break
            await asyncio.sleep(pause)
            result = await self._downloader.attempt(url, shared)
        return result
