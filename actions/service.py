"""Puts `act` together: one consumer, and a courier for each target."""

import asyncio
import signal
import threading
from contextlib import closing, suppress
from functools import partial

import aiohttp

from feedsift.cache.store import VerdictStore
from feedsift.common.health import Health, serve_health
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError, Unavailable, first_of
from feedsift.settings import Settings

from . import metrics
from .consuming import consume
from .delivery import Courier
from .outbox import Outbox
from .routing import Router, outbox_of
from .targets import configured_targets

_CHECK_EVERY_SECONDS = 5


async def run_actions(settings: Settings, *, dry_run: bool) -> None:
    """Runs until SIGTERM or Ctrl-C. What is unsent then stays in Redis."""
    targets = configured_targets(settings)
    stopping, stop_consuming = asyncio.Event(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    health = Health(stuck_after_seconds=12 * settings.connect_seconds + settings.session_seconds)
    with closing(VerdictStore(settings)) as store:
        router = Router(store, targets, dry_run=dry_run)
        outboxes = {target.name: outbox_of(store, target) for target in targets}
        async with (
            serve_health(health, settings.health_host, settings.health_port),
            # With no limit on connections, a slow target cannot use up another's.
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "feedsift"},
            ) as session,
        ):
            reading = partial(consume, settings, router, health, stop_consuming, dry_run=dry_run)
            couriers = [] if dry_run else [Courier(t, outboxes[t.name], session) for t in targets]
            try:
                async with asyncio.TaskGroup() as tasks:
                    running = [tasks.create_task(courier.run(stopping)) for courier in couriers]
                    running.append(tasks.create_task(in_background(reading)))
                    await _watch(outboxes, health, stopping)
                    stop_consuming.set()
                    await asyncio.wait(running, timeout=settings.drain_seconds)
                    for task in running:
                        task.cancel()
            except* FeedsiftError as errors:
                raise first_of(errors) from None


async def _watch(outboxes: dict[str, Outbox], health: Health, stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        if not health.live:
            raise FeedsiftError("a call to Kafka never returned; ending so as to be restarted")
        with suppress(Unavailable):
            for name, outbox in outboxes.items():
                waiting, failed = await in_background(outbox.counts)
                metrics.WAITING.labels(name).set(waiting)
                metrics.FAILED.labels(name).set(failed)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), _CHECK_EVERY_SECONDS)
