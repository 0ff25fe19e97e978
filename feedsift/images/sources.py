"""Where a post's image comes from: its URL, or a folder that the user named."""

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from feedsift.common.image_folder import find_image
from feedsift.errors import UnusableImage
from feedsift.records.post import Post

from .fetcher import ImageFetcher

# For this long after it was posted, a post's image may not have reached its CDN yet.
NEW_POST_SECONDS = 600
_FILES_IN_MEMORY = 8


class ImageSource(Protocol):
    def count(self, post: Post) -> int:
        """How many images the post has. It answers at once, without a request."""

    async def read(self, post: Post, index: int, in_use: ExitStack) -> bytes:
        """Returns the bytes of one of those, or raises `UnusableImage`.

        Close `in_use` when the bytes are no longer needed. Until then other reads may have to wait.
        """

    def is_slow(self, post: Post) -> bool:
        """Whether a `read` that is under way waits for a slow host."""


class WebImages:
    """With `are_new`, a post that has no `created_utc` is taken to have been posted just now."""

    def __init__(self, fetcher: ImageFetcher, *, are_new: bool = False) -> None:
        self._fetcher = fetcher
        self._are_new = are_new

    def is_slow(self, post: Post) -> bool:
        return any(map(self._fetcher.is_slow, (*post.images, post.image_fallback or "")))

    def count(self, post: Post) -> int:
        return len(post.images)

    async def read(self, post: Post, index: int, in_use: ExitStack) -> bytes:
        is_new = self._are_new
        if post.created_utc is not None:
            is_new = time.time() - post.created_utc < NEW_POST_SECONDS
        return await self._fetcher.fetch_holding_memory(post.images[index], in_use, is_new=is_new)


class UploadedImage:
    """One file in place of a post's own images."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def is_slow(self, post: Post) -> bool:
        return False

    def count(self, post: Post) -> int:
        return 1

    async def read(self, post: Post, index: int, in_use: ExitStack) -> bytes:
        return self._data


class FolderImages:
    """With no folder, no post has an image."""

    def __init__(self, folder: Path | None, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes
        self._slots = asyncio.Semaphore(_FILES_IN_MEMORY)

    def is_slow(self, post: Post) -> bool:
        return False

    def count(self, post: Post) -> int:
        return int(find_image(self._folder, post.id) is not None)

    async def read(self, post: Post, index: int, in_use: ExitStack) -> bytes:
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
