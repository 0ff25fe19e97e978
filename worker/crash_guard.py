"""Tells a post that trips a bug from a worker that is broken."""

import asyncio
import io

from PIL import Image

from feedsift.errors import FeedsiftError
from feedsift.judging.judge import Judge
from feedsift.records.json_object import load_json
from feedsift.records.post import Post, parse_post
from feedsift.records.verdict import Revision

MAX_CRASHES_IN_A_ROW = 100
_PLAIN_POST = b'{"id": "check", "title": "a photo of my garden"}'


class CrashGuard:
    """Decides whether a post that raised an unexpected exception may be dead-lettered.

    A broken worker would dead-letter every post that it is given. It must stop instead, so that
    the group gives its partitions to another.
    """

    def __init__(self, judge: Judge, stop: asyncio.Event) -> None:
        self._judge = judge
        self._stop = stop
        self._crashes_in_a_row = 0
        # Why the worker was told to stop, if it was.
        self.failure: FeedsiftError | None = None

    def note_success(self) -> None:
        self._crashes_in_a_row = 0

    async def note_crash(self, error: Exception) -> None:
        """Returns if the post is to blame. Raises if a plain post fails too."""
        try:
            await self._judge_plain_post()
        except Exception as own_error:
            raise FeedsiftError(f"this worker fails even on a plain post: {own_error!r}") from error
        self._crashes_in_a_row += 1
        if self._crashes_in_a_row >= MAX_CRASHES_IN_A_ROW:
            self.failure = FeedsiftError(
                f"{MAX_CRASHES_IN_A_ROW} posts in a row failed, the last with {error!r}. "
                "They are dead letters, which `feedsift dead-letters replay` sends again."
            )
            # A drain commits those letters, so that the next worker starts after them.
            self._stop.set()

    async def _judge_plain_post(self) -> None:
        post = parse_post(load_json(_PLAIN_POST))
        assert isinstance(post, Post)
        Image.new("RGB", (8, 8), "green").save(image := io.BytesIO(), "JPEG")
        (await self._judge.judge(post, Revision(0, 0), image.getvalue())).to_json()
