"""A post's wait for its image, which a worker may set aside while the host is slow."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from typing import Protocol

from feedsift.errors import UnusableImage
from feedsift.images.sources import ImageSource
from feedsift.records.post import Post

_CHECK_EVERY_SECONDS = 0.25


class Parking(Protocol):
    def __len__(self) -> int: ...

    def park(self, give_up: Callable[[], None]) -> bool:
        """Sets a post aside, or returns False if there is no room. It may later call `give_up`."""

    def unpark(self, give_up: Callable[[], None]) -> None:
        """Called once for each post that was parked, when its wait has ended in any way."""


class ImageWait:
    """Calls `on_parked` when the post is parked, so that it can drop what takes much memory."""

    def __init__(
        self, images: ImageSource, post: Post, parking: Parking, on_parked: Callable[[], None]
    ) -> None:
        self._images = images
        self._post = post
        self._parking = parking
        self._on_parked = on_parked
        self._is_parked = False

    async def read(self, in_use: ExitStack) -> bytes:
        """As `ImageSource.read`. An image that is given up is `unavailable`."""
        self._check_later()
        try:
            async with asyncio.timeout(None) as self._timeout:
                return await self._images.read(self._post, in_use)
        except TimeoutError:
            raise UnusableImage("unavailable") from None
        finally:
            self._timer.cancel()
            if self._is_parked:
                self._parking.unpark(self._give_up)

    def _check_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_CHECK_EVERY_SECONDS, self._check)

    def _check(self) -> None:
        if self._images.is_slow(self._post) and self._parking.park(self._give_up):
            self._is_parked = True
            self._on_parked()
        else:
            self._check_later()

    def _give_up(self) -> None:
        self._timeout.reschedule(0)
