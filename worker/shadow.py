"""Scores the same traffic with a second model. It writes nothing, and holds nothing up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from feedsift.decoding import Decoder
from feedsift.errors import FeedsiftError
from feedsift.image_sources import ImageSource
from feedsift.inference.engine import open_engine
from feedsift.judge import Judge
from feedsift.logs import log
from feedsift.posts import Post
from feedsift.settings import Settings
from feedsift.verdicts import Verdict

from . import metrics

_REPORTED = {"model", "action", "label", "risk"}


class Shadow:
    def __init__(self, judge: Judge, max_in_flight: int) -> None:
        self._judge = judge
        self._max_in_flight = max_in_flight
        self.running: set[asyncio.Task[None]] = set()

    def compare(self, post: Post, live: Verdict) -> None:
        """A shadow model that cannot keep up sees only a part of the traffic."""
        if len(self.running) >= self._max_in_flight:
            metrics.SHADOW.labels("skipped").inc()
            return
        task = asyncio.create_task(self._compare(post, live))
        self.running.add(task)
        task.add_done_callback(self.running.discard)

    async def _compare(self, post: Post, live: Verdict) -> None:
        try:
            other = await self._judge.judge(post, live.revision)
        except FeedsiftError:
            metrics.SHADOW.labels("failed").inc()
            return
        agree = other.action == live.action and (
            live.action == "allow" or other.label == live.label
        )
        metrics.SHADOW.labels("agree" if agree else "disagree").inc()
        if not agree:
            views = {"live": live, "shadow": other}
            details = {
                name: verdict.model_dump(include=_REPORTED) for name, verdict in views.items()
            }
            log.info("the shadow model disagrees", id=post.id, **details)


@asynccontextmanager
async def open_shadow(
    settings: Settings, images: ImageSource, decoder: Decoder
) -> AsyncIterator[Shadow | None]:
    if settings.shadow is None:
        yield None
        return
    # Thresholds that were chosen for the live model mean nothing on another's risk.
    own: dict[str, object] = {
        "review_threshold": None,
        "flag_threshold": None,
        "subreddit_thresholds": {},
    }
    settings = settings.model_copy(update={"model": settings.shadow, **own})
    async with open_engine(settings) as engine:
        judge = Judge(engine, images, settings, patient=True, decoder=decoder)
        shadow = Shadow(judge, settings.max_in_flight)
        try:
            yield shadow
        finally:
            for task in shadow.running:
                task.cancel()
