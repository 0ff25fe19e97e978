"""Judges many posts at once, and gives the results in the order of the posts."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable

from feedsift.errors import BadPost, InferenceFailed
from feedsift.records.post import Deletion, Post
from feedsift.records.verdict import DeletionMarker, Revision, Verdict

from .judge import Judge

LineResult = Verdict | DeletionMarker | BadPost


async def judge_in_order(
    judge: Judge, posts: Iterable[tuple[int, Post | Deletion | BadPost]], at_once: int
) -> AsyncIterator[tuple[int, LineResult]]:
    """Gives each line's number and result, as soon as all earlier lines have theirs."""
    loop = asyncio.get_running_loop()
    room = threading.Semaphore(at_once)
    started: asyncio.Queue[tuple[int, asyncio.Task[LineResult]] | Exception | None] = (
        asyncio.Queue()
    )

    async def decide(line: int, post: Post | Deletion | BadPost) -> LineResult:
        if isinstance(post, BadPost):
            return post
        if isinstance(post, Deletion):
            return DeletionMarker(
                id=post.id, revision=Revision(0, line), deleted=True, removed=post.removed
            )
        try:
            return await judge.judge(post, Revision(0, line))
        except InferenceFailed as error:
            return BadPost(f"the model failed on this post: {error}")

    def start(line: int, post: Post | Deletion | BadPost) -> None:
        started.put_nowait((line, asyncio.create_task(decide(line, post))))

    def read() -> None:
        # In a thread, so that a pipe with nothing to say does not hold back finished verdicts.
        end = None
        try:
            for line, post in posts:
                room.acquire()
                loop.call_soon_threadsafe(start, line, post)
        except Exception as error:
            end = error
        if not loop.is_closed():
            loop.call_soon_threadsafe(started.put_nowait, end)

    threading.Thread(target=read, daemon=True).start()
    while item := await started.get():
        if isinstance(item, Exception):
            raise item
        yield item[0], await item[1]
        room.release()
