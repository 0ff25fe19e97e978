"""Has earlier records judged again, each under its own old revision."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager

from feedsift.images.fetcher import ImageFetcher
from feedsift.images.sources import WebImages
from feedsift.inference.engines import open_engine
from feedsift.judging.judge import Judge
from feedsift.judging.rules import Rules
from feedsift.kafka.posts import PostDecoder, is_sites_own_topic
from feedsift.kafka.sending import Sender
from feedsift.matching.following import open_following_matcher
from feedsift.settings import Settings
from feedsift.worker.crash_guard import CrashGuard
from feedsift.worker.dead_letters import DeadLetters
from feedsift.worker.pipeline import Pipeline
from feedsift.worker.records import Record, resend_message
from feedsift.worker.sinks import Sinks
from feedsift.worker.size_limits import SizeLimits


@contextmanager
def open_resender(settings: Settings) -> Iterator[Callable[[Sequence[Record]], object]]:
    """Gives a function that returns once the records cannot be lost.

    They go to the workers through their topic, unless that is the site's own. Its other readers
    would take them for new events, so this process then judges them itself.
    """
    if not is_sites_own_topic(settings):
        with closing(Sender(settings)) as sender:
            yield lambda records: sender.send([*map(resend_message, records)])
        return
    with asyncio.Runner() as runner:
        exits = AsyncExitStack()
        try:
            pipeline = runner.run(_open_pipeline(settings, exits))
            yield lambda records: runner.run(_process(pipeline, records))
        finally:
            runner.run(exits.aclose())


async def _open_pipeline(settings: Settings, exits: AsyncExitStack) -> Pipeline:
    settings = settings.model_copy(update={"exactly_once": False})
    engine = await exits.enter_async_context(open_engine(settings))
    images = WebImages(await exits.enter_async_context(ImageFetcher(settings)))
    matcher, limits = (
        await exits.enter_async_context(open_following_matcher(settings)),
        SizeLimits(settings),
    )
    judge = Judge(
        engine, images, settings, wait_for_engine=True, matcher=matcher, rules=Rules(settings.rules)
    )
    sinks, dead_letters = Sinks(settings, limits, lambda: 0, matcher), DeadLetters(settings, limits)
    guard = CrashGuard(judge, asyncio.Event())
    return Pipeline(PostDecoder(settings), judge, sinks, dead_letters, guard, shadow=None)


async def _process(pipeline: Pipeline, records: Sequence[Record]) -> None:
    await asyncio.gather(*map(pipeline.process, records))
