"""Puts a worker together, and takes it down in order."""

import asyncio
import gc
import signal
import sys
from contextlib import suppress
from typing import Any

from feedsift.common.health import Health, serve_health
from feedsift.common.logs import log
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError, first_of
from feedsift.images.decoder import Decoder
from feedsift.images.fetcher import ImageFetcher
from feedsift.images.sources import WebImages
from feedsift.inference.engines import open_engine
from feedsift.judging.judge import Judge
from feedsift.judging.rules import Rules
from feedsift.kafka.posts import PostDecoder
from feedsift.matching.following import open_following_matcher
from feedsift.matching.matcher import Matcher
from feedsift.settings import Settings
from feedsift.text.language import is_english

from . import metrics
from .consuming.in_flight import InFlight, Started
from .consuming.intake import Intake
from .consuming.offsets import OffsetTracker
from .crash_guard import CrashGuard
from .dead_letters import DeadLetters
from .parking import ParkedPosts
from .pipeline import Pipeline
from .records import Record
from .shadow import open_shadow
from .sinks import Sinks
from .size_limits import SizeLimits

_LAST_COMMIT_SECONDS = 5
_CHECK_EVERY_SECONDS = 5


async def run_worker(settings: Settings) -> None:
    """Runs until SIGTERM or Ctrl-C.

    If the worker itself is broken it raises, and the group gives its partitions to another.
    """
    # A post changes threads several times, and by default waits 5 ms for the GIL each time.
    sys.setswitchinterval(0.001)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    # Longer than the timeouts of all the calls in one turn of the intake's loop.
    health = Health(stuck_after_seconds=6 * settings.connect_seconds + settings.session_seconds)
    in_flight = InFlight(settings.max_in_flight, settings.max_in_flight_bytes)
    parked = ParkedPosts(in_flight, settings.max_parked_posts)
    size_limits = SizeLimits(settings)
    rules = Rules(settings.rules, lambda name: metrics.RULE_FAILURES.labels(name).inc())
    metrics.RULES_OUTDATED.set_function(lambda: rules.are_outdated)
    posts, decoder = PostDecoder(settings), Decoder()
    try:
        async with (
            serve_health(health, settings.health_host, settings.health_port),
            open_engine(settings) as engine,
            ImageFetcher(settings) as fetcher,
            open_following_matcher(settings) as matcher,
            open_shadow(settings, WebImages(fetcher), decoder) as shadow,
            asyncio.TaskGroup() as tasks,
        ):
            sinks = Sinks(settings, size_limits, lambda: in_flight.count, matcher)
            judge = Judge(
                engine,
                WebImages(fetcher, are_new=True),
                settings,
                wait_for_engine=True,
                observer=metrics.JudgeMetrics(),
                decoder=decoder,
                parking=parked,
                matcher=matcher,
                rules=rules,
            )
            following = tasks.create_task(rules.follow_file())
            starting = tasks.create_task(_wait_for_services(judge, sinks, decoder, matcher))
            stopped = tasks.create_task(told_to_stop.wait())
            await asyncio.wait([starting, stopped], return_when=asyncio.FIRST_COMPLETED)
            if told_to_stop.is_set():
                starting.cancel()
            else:
                guard = CrashGuard(judge, told_to_stop)
                pipeline = Pipeline(
                    posts, judge, sinks, DeadLetters(settings, size_limits), guard, shadow
                )
                intake = Intake(settings, in_flight, health, size_limits)
                await _consume(settings, intake, pipeline, sinks, in_flight, parked, tasks, stopped)
                if guard.failure:
                    raise guard.failure
            following.cancel()
    except* FeedsiftError as errors:
        raise first_of(errors) from None


async def _wait_for_services(
    judge: Judge, sinks: Sinks, decoder: Decoder, matcher: Matcher
) -> None:
    """Runs before joining the group, so that a worker takes no posts that it cannot do."""
    (model, _), *_ = await asyncio.gather(
        judge.ready(), sinks.ready(), decoder.start(), matcher.loaded.wait()
    )
    # Freezing what is loaded keeps each garbage collection from scanning it for 0.1 s.
    is_english("loads the language model")
    gc.freeze()
    # `_consume` collects garbage on a timer. By default each burst of posts would start that.
    gc.set_threshold(100_000)
    log.info("ready", model=model.card.full_name)


async def _consume(
    settings: Settings,
    intake: Intake,
    pipeline: Pipeline,
    sinks: Sinks,
    in_flight: InFlight,
    parked: ParkedPosts,
    tasks: asyncio.TaskGroup,
    stopped: asyncio.Task[Any],
) -> None:
    loop = asyncio.get_running_loop()
    metrics.IN_FLIGHT.set_function(lambda: in_flight.count)
    metrics.PARKED.set_function(lambda: len(parked))
    running: set[asyncio.Task[None]] = set()

    async def process(record: Record, tracker: OffsetTracker) -> None:
        in_flight.finish(record, tracker, await pipeline.process(record))
        parked.note_finished()

    def start(records: list[Started]) -> None:
        for record, tracker in records if not intake.stopping.is_set() else ():
            task = tasks.create_task(process(record, tracker))
            running.add(task)
            task.add_done_callback(running.discard)

    def deliver(records: list[Started]) -> None:
        loop.call_soon_threadsafe(start, records)

    polling = tasks.create_task(in_background(intake.run, deliver))
    try:
        while not stopped.done():
            await sinks.say_running()
            await asyncio.wait([stopped], timeout=_CHECK_EVERY_SECONDS)
            gc.collect()
            if not intake.health.live:
                raise FeedsiftError("a call to Kafka never returned; ending so as to be restarted")
        log.info("draining", in_flight=in_flight.count)
        intake.draining.set()
        await asyncio.wait([polling], timeout=settings.drain_seconds)
    finally:
        intake.draining.set()
        intake.stopping.set()
    with suppress(TimeoutError):
        await asyncio.wait_for(polling, _LAST_COMMIT_SECONDS)
    # What is unfinished was not committed, so the partition's next owner reads it again.
    log.info("stopped", left_for_the_next_owner=in_flight.count + len(parked))
    await sinks.say_running(is_running=False)
    for task in running:
        task.cancel()
