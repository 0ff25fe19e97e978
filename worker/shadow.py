"""Scores the same traffic with a second model. It changes no verdict, and holds nothing up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from feedsift.cache.comparisons import Answer, record_comparisons
from feedsift.cache.store import VerdictStore
from feedsift.common.batching import Batcher
from feedsift.common.logs import log
from feedsift.common.retrying import in_background
from feedsift.errors import Unavailable
from feedsift.images.decoder import Decoder
from feedsift.images.sources import ImageSource
from feedsift.inference.engines import open_engine
from feedsift.judging.judge import Judge
from feedsift.records.post import Post
from feedsift.records.verdict import Verdict, with_matches, without_rule
from feedsift.settings import Settings

from . import metrics

_REPORTED = {"model", "action", "label", "risk"}
_SUMMARY_BATCH = 500


class Shadow:
    def __init__(self, judge: Judge, store: VerdictStore, max_in_flight: int) -> None:
        self._judge = judge
        self._store = store
        self._summary: Batcher[tuple[Verdict, Verdict], None] = Batcher(
            partial(in_background, self._record), _SUMMARY_BATCH
        )
        self._max_in_flight = max_in_flight
        self.running: set[asyncio.Task[None]] = set()

    def compare(self, post: Post, live: Verdict) -> None:
        """A shadow model that cannot keep up sees only a part of the traffic."""
        # The two models are compared by their own word.
        live = with_matches(without_rule(live), ()) if live.overruled else live
        if len(self.running) >= self._max_in_flight:
            metrics.SHADOW.labels("skipped").inc()
            return
        task = asyncio.create_task(self._compare(post, live))
        self.running.add(task)
        task.add_done_callback(self.running.discard)

    async def _compare(self, post: Post, live: Verdict) -> None:
        try:
            other = await self._judge.judge(post, live.revision)
        except Exception:
            # Whatever went wrong, the live verdict stands.
            metrics.SHADOW.labels("failed").inc()
            return
        # While Redis is down, the summary misses some posts. The log and the metrics do not.
        with suppress(Unavailable):
            await self._summary.submit((live, other))
        agree = Answer.of(live) == Answer.of(other)
        metrics.SHADOW.labels("agree" if agree else "disagree").inc()
        if not agree:
            views = {"live": live, "shadow": other}
            details = {
                name: verdict.model_dump(include=_REPORTED) for name, verdict in views.items()
            }
            log.info("the shadow model disagrees", id=post.id, **details)

    def _record(self, pairs: list[tuple[Verdict, Verdict]]) -> list[None]:
        record_comparisons(self._store, pairs)
        return [None] * len(pairs)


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
        judge = Judge(engine, images, settings, wait_for_engine=True, decoder=decoder)
        shadow = Shadow(judge, VerdictStore(settings), settings.max_in_flight)
        try:
            yield shadow
        finally:
            for task in shadow.running:
                task.cancel()
