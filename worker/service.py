"""Puts a worker together, and takes it down in order."""

import asyncio
import signal
from contextlib import suppress

from feedsift.fetching import ImageFetcher
from feedsift.image_sources import WebImages
from feedsift.inference.engine import open_engine
from feedsift.judge import Judge
from feedsift.logs import log
from feedsift.settings import Settings
from feedsift.waiting import in_background

from .dead_letters import DeadLetters
from .in_flight import InFlight, Record
from .intake import Intake
from .pipeline import Pipeline
from .sinks import Sinks

_LAST_COMMIT_SECONDS = 5


async def run_worker(settings: Settings) -> None:
    """An unexpected error ends the process, and the group gives its partitions to another."""
    loop = asyncio.get_running_loop()
    told_to_stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, told_to_stop.set)
    sinks = Sinks(settings)
    async with (
        open_engine(settings) as engine,
        ImageFetcher(settings) as fetcher,
        asyncio.TaskGroup() as tasks,
    ):
        judge = Judge(engine, WebImages(fetcher), settings, patient=True)
        starting = tasks.create_task(_wait_for_services(judge, sinks))
        stopped = tasks.create_task(told_to_stop.wait())
        await asyncio.wait([starting, stopped], return_when=asyncio.FIRST_COMPLETED)
        if told_to_stop.is_set():
            starting.cancel()
        else:
            pipeline = Pipeline(judge, sinks, DeadLetters(settings))
            await _consume(settings, pipeline, tasks, told_to_stop)


async def _wait_for_services(judge: Judge, sinks: Sinks) -> None:
    """A worker that cannot work takes no partitions from those that can."""
    (model, _), _ = await asyncio.gather(judge.ready(), sinks.ready())
    log.info("ready", model=model.card.label)


async def _consume(
    settings: Settings, pipeline: Pipeline, tasks: asyncio.TaskGroup, told_to_stop: asyncio.Event
) -> None:
    loop = asyncio.get_running_loop()
    in_flight = InFlight(settings.max_in_flight, settings.max_in_flight_bytes)
    running: set[asyncio.Task[None]] = set()

    async def process(record: Record) -> None:
        await pipeline.process(record)
        in_flight.finish(record)

    def start(records: list[Record]) -> None:
        for record in records if not intake.stopping.is_set() else ():
            task = tasks.create_task(process(record))
            running.add(task)
            task.add_done_callback(running.discard)

    intake = Intake(settings, in_flight, lambda records: loop.call_soon_threadsafe(start, records))
    polling = tasks.create_task(in_background(intake.run))
    try:
        await told_to_stop.wait()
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
