"""Where a post's image comes from: its URL, or a folder that the user named."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from feedsift.errors import UnusableImage
from feedsift.records.post import Post

from .fetcher import ImageFetcher
from .folder import find_image

_FILES_IN_MEMORY = 8


class ImageSource(Protocol):
    def has_image(self, post: Post) -> bool:
        """Answers at once, without a request."""

    async def read(self, post: Post, in_use: ExitStack) -> bytes:
        """Returns the file's bytes, or raises `UnusableImage`. Call it only if `has_image`.

        Close `in_use` when the bytes are no longer needed. Until then other reads may have to wait.
        """


class WebImages:
    def __init__(self, fetcher: ImageFetcher) -> None:
        self._fetcher = fetcher

    def has_image(self, post: Post) -> bool:
        return post.image_url is not None

    async def read(self, post: Post, in_use: ExitStack) -> bytes:
        return await self._fetcher.fetch_holding_memory(post.image_url or "", in_use)


class FolderImages:
    """With no folder, no post has an image."""

    def __init__(self, folder: Path | None, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._slots = asyncio.Semaphore(_FILES_IN_MEMORY)

    def has_image(self, post: Post) -> bool:
        return find_image(self._folder, post.id) is not None

    async def read(self, post: Post, in_use: ExitStack) -> bytes:
        path = find_image(self._folder, post.id)
        if path is None:
            raise UnusableImage("gone")
        await self._slots.acquire()
        in_use.callback(self._slots.release)
        try:
            if path.stat().st_size > self._max_bytes:
                raise UnusableImage("too_large")
            return await asyncio.to_thread(path.read_bytes)
        except OSError as error:
            raise UnusableImage("unreadable") from error
