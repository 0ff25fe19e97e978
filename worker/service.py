"""Puts a worker together, and takes it down in order."""

import asyncio
import gc
import signal
import sys
from contextlib import suppress
from typing import Any

from feedsift.decoding import Decoder
from feedsift.errors import FeedsiftError
from feedsift.fetching import ImageFetcher
from feedsift.image_sources import WebImages
from feedsift.inference.engine import open_engine
from feedsift.judge import Judge
from feedsift.language import is_legible
from feedsift.logs import log
from feedsift.settings import Settings
from feedsift.waiting import in_background

from . import metrics
from .dead_letters import DeadLetters
from .health import Health, serve_health
from .in_flight import InFlight
from .intake import Intake, Started
from .offsets import Ledger
from .pipeline import Pipeline
from .records import Record
from .shadow import open_shadow
from .sinks import Sinks

_LAST_COMMIT_SECONDS = 5
_CHECK_EVERY_SECONDS = 5


async def run_worker(settings: Settings) -> None:
    """An unexpected error ends the process, and the group gives its partitions to another."""
    # A post changes threads several times, and would wait 5 ms for Python's lock at each.
    sys.setswitchinterval(0.001)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    # Longer than the timeouts of all the calls in one turn of the intake's loop.
    health = Health(stuck_after_seconds=6 * settings.connect_seconds + settings.session_seconds)
    in_flight = InFlight(settings.max_in_flight, settings.max_in_flight_bytes)
    sinks = Sinks(settings, lambda: in_flight.count)
    decoder = Decoder()
    try:
        async with (
            serve_health(health, settings),
            open_engine(settings) as engine,
            ImageFetcher(settings) as fetcher,
            open_shadow(settings, WebImages(fetcher), decoder) as shadow,
            asyncio.TaskGroup() as tasks,
        ):
            images, observer = WebImages(fetcher), metrics.JudgeMetrics()
            judge = Judge(
                engine, images, settings, patient=True, observer=observer, decoder=decoder
            )
            starting = tasks.create_task(_wait_for_services(judge, sinks, decoder))
            stopped = tasks.create_task(told_to_stop.wait())
            await asyncio.wait([starting, stopped], return_when=asyncio.FIRST_COMPLETED)
            if told_to_stop.is_set():
                starting.cancel()
            else:
                pipeline = Pipeline(judge, sinks, DeadLetters(settings), shadow)
                await _consume(settings, pipeline, in_flight, health, tasks, stopped)
    except* FeedsiftError as errors:
        raise errors.exceptions[0] from None


async def _wait_for_services(judge: Judge, sinks: Sinks, decoder: Decoder) -> None:
    """A worker that cannot work takes no partitions from those that can."""
    (model, _), *_ = await asyncio.gather(judge.ready(), sinks.ready(), decoder.start())
    # A full collection would stop every post for a tenth of a second, to look at loaded code.
    is_legible("loads the language model")
    gc.freeze()
    # `_consume` collects by the clock. By default every burst of new posts would set that off.
    gc.set_threshold(100_000)
    log.info("ready", model=model.card.label)


async def _consume(
    settings: Settings,
    pipeline: Pipeline,
    in_flight: InFlight,
    health: Health,
    tasks: asyncio.TaskGroup,
    stopped: asyncio.Task[Any],
) -> None:
    loop = asyncio.get_running_loop()
    metrics.IN_FLIGHT.set_function(lambda: in_flight.count)
    running: set[asyncio.Task[None]] = set()

    async def process(record: Record, ledger: Ledger) -> None:
        in_flight.finish(record, ledger, await pipeline.process(record))

    def start(records: Started) -> None:
        for record, ledger in records if not intake.stopping.is_set() else ():
            task = tasks.create_task(process(record, ledger))
            running.add(task)
            task.add_done_callback(running.discard)

    intake = Intake(settings, in_flight, health, lambda new: loop.call_soon_threadsafe(start, new))
    polling = tasks.create_task(in_background(intake.run))
    try:
        while not stopped.done():
            await asyncio.wait([stopped], timeout=_CHECK_EVERY_SECONDS)
            gc.collect()
            if not health.live:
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
    log.info("stopped", left_for_the_next_owner=in_flight.count)
    for task in running:
        task.cancel()
