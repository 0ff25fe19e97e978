"""Gets the pixels of a post's images."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from feedsift.common.observing import Observer, timed
from feedsift.errors import ImageProblem, UnusableImage
from feedsift.images.decoder import Decoder
from feedsift.images.preparation import Pixels
from feedsift.images.sources import ImageSource
from feedsift.records.post import Post

from .image_wait import Parking, parked_while_slow

JUDGED_IMAGES = 4


@dataclass(frozen=True)
class PictureLoader:
    source: ImageSource
    decoder: Decoder
    parking: Parking | None
    observer: Observer | None

    def count(self, post: Post) -> int:
        return min(self.source.count(post), JUDGED_IMAGES)

    async def load(
        self, post: Post, size: int, on_parked: Callable[[], None]
    ) -> list[Pixels | ImageProblem]:
        """An image that is given up is `unavailable`. Those that came before it are kept."""
        results: list[Pixels | ImageProblem] = ["unavailable"] * self.count(post)

        async def load_one(index: int) -> None:
            results[index] = await self._pixels(post, index, size)
            if index == 0 and post.image_fallback and isinstance(results[0], str):
                other = await self._pixels(replace(post, images=(post.image_fallback,)), 0, size)
                results[0] = results[0] if isinstance(other, str) else other

        with suppress(TimeoutError):
            async with parked_while_slow(
                self.parking, partial(self.source.is_slow, post), on_parked
            ):
                # A lone image needs no task of its own.
                loads = [load_one(index) for index in range(len(results))]
                await (loads[0] if len(loads) == 1 else asyncio.gather(*loads))
        return results

    async def _pixels(self, post: Post, index: int, size: int) -> Pixels | ImageProblem:
        try:
            with ExitStack() as in_use:
                data = await timed(self.observer, "fetch", self.source.read(post, index, in_use))
                return await timed(self.observer, "decode", self.decoder.prepare(data, size))
        except UnusableImage as error:
            return error.problem
