"""`feedsift classify`: the worker's verdicts for a file, with no server."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from .errors import BadPost, InferenceFailed
from .fetching import ImageFetcher
from .image_sources import FolderImages, WebImages
from .inference.engine import open_engine
from .judge import Judge
from .posts import Deletion, Post
from .reading import read_posts
from .settings import Settings
from .terminal import progress_bars, warn
from .verdicts import Deleted, Revision, Verdict

Outcome = Verdict | Deleted | BadPost


async def judge_in_order(
    judge: Judge, posts: Iterable[tuple[int, Post | Deletion | BadPost]], at_once: int
) -> AsyncIterator[tuple[int, Outcome]]:
    """Each line's number and outcome. An outcome is given as soon as all before it have been."""
    loop = asyncio.get_running_loop()
    room = threading.Semaphore(at_once)
    started: asyncio.Queue[tuple[int, asyncio.Task[Outcome]] | Exception | None] = asyncio.Queue()

    async def decide(line: int, post: Post | Deletion | BadPost) -> Outcome:
        if isinstance(post, BadPost):
            return post
        if isinstance(post, Deletion):
            return Deleted(id=post.id, revision=Revision(0, line), deleted=True)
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


async def classify(path: Path, images: Path | None, settings: Settings) -> int:
    """Prints verdicts as JSON Lines, and returns the number of bad lines."""
    bad = 0
    async with open_engine(settings) as engine, ImageFetcher(settings) as fetcher:
        source = FolderImages(images, settings.image_max_bytes) if images else WebImages(fetcher)
        judge = Judge(engine, source, settings, patient=False)
        with progress_bars(disable=sys.stdout.isatty()) as bars:
            bar = bars.add_task("Classifying", total=None)
            async for line, outcome in judge_in_order(
                judge, read_posts(path), settings.max_in_flight
            ):
                if isinstance(outcome, BadPost):
                    warn(f"{path}, line {line}: {outcome}")
                    bad += 1
                else:
                    sys.stdout.buffer.write(outcome.to_json() + b"\n")
                    sys.stdout.buffer.flush()
                bars.advance(bar)
    return bad
