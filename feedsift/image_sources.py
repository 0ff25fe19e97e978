"""Where a post's image comes from: its URL, or a folder that the user named."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from .fetching import ImageFetcher
from .images import UnusableImage, find_image
from .posts import Post

_FILES_IN_MEMORY = 8


class ImageSource(Protocol):
    def has_image(self, post: Post) -> bool:
        """Cheap, and makes no request."""

    async def read(self, post: Post, in_use: ExitStack) -> bytes:
        """Called only if `has_image`. Raises `UnusableImage` and nothing else.

        End `in_use` when the bytes are dropped. Until then they may hold other reads back.
        """


class WebImages:
    def __init__(self, fetcher: ImageFetcher) -> None:
        self._fetcher = fetcher

    def has_image(self, post: Post) -> bool:
        return post.image_url is not None

    async def read(self, post: Post, in_use: ExitStack) -> bytes:
        return await self._fetcher.borrow(post.image_url or "", in_use)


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
