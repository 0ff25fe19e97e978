"""Gets the pixels of a post's images."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from feedsift.common.observing import Observer, timed
from feedsift.errors import ImageProblem, UnusableImage
from feedsift.images.decoder import Decoder
from feedsift.images.preparation import Pixels
from feedsift.images.sources import ImageSource
from feedsift.matching.matcher import VIEW_PIXELS
from feedsift.records.post import Post

from .image_wait import ParkedWhileSlow, Parking

JUDGED_IMAGES = 4


class Picture(NamedTuple):
    """As the model takes it, and as matching does. Each is None unless it was asked for."""

    pixels: Pixels | None
    jpeg: bytes | None


@dataclass(frozen=True)
class PictureLoader:
    source: ImageSource
    decoder: Decoder
    parking: Parking | None
    observer: Observer | None

    def count(self, post: Post) -> int:
        return min(self.source.count(post), JUDGED_IMAGES)

    async def load(
        self, post: Post, size: int | None, on_parked: Callable[[], None], *, for_matching: bool
    ) -> list[Picture | ImageProblem]:
        """An image that is given up is `unavailable`. Those that came before it are kept.

        `size` is the model's, if it is to see them.
        """
        results: list[Picture | ImageProblem] = ["unavailable"] * self.count(post)
        load = partial(self._picture, size=size, for_matching=for_matching)

        async def load_one(index: int) -> None:
            results[index] = await load(post, index)
            if index == 0 and post.image_fallback and isinstance(results[0], str):
                other = await load(replace(post, images=(post.image_fallback,)), 0)
                results[0] = results[0] if isinstance(other, str) else other

        with suppress(TimeoutError):
            async with self._wait(post, on_parked):
                # A lone image needs no task of its own.
                loads = [load_one(index) for index in range(len(results))]
                await (loads[0] if len(loads) == 1 else asyncio.gather(*loads))
        return results

    def _wait(self, post: Post, on_parked: Callable[[], None]) -> AbstractAsyncContextManager[None]:
        if self.parking is None:
            return nullcontext()
        return ParkedWhileSlow(self.parking, partial(self.source.is_slow, post), on_parked)

    async def _picture(
        self, post: Post, index: int, size: int | None, for_matching: bool
    ) -> Picture | ImageProblem:
        try:
            with ExitStack() as in_use:
                data = await timed(self.observer, "fetch", self.source.read(post, index, in_use))
                pixels = jpeg = None
                if size:
                    pixels = await timed(self.observer, "decode", self.decoder.prepare(data, size))
                if for_matching:
                    jpeg = await self.decoder.thumbnail(data, VIEW_PIXELS)
                return Picture(pixels, jpeg)
        except UnusableImage as error:
            return error.problem
