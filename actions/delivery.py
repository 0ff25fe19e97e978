"""Sends one target's events: several posts at once, and each post's in order."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import aiohttp

from feedsift.common.logs import log
from feedsift.common.retrying import in_background, until_available

from . import metrics
from .events import Case, Event
from .outbox import Outbox
from .targets.target import Gone, Refused, Target, TryLater

_GIVE_UP_SECONDS = 3 * 86_400
_LONGEST_PAUSE_SECONDS = 600
_IDLE_SECONDS = 0.2


class Courier:
    def __init__(self, target: Target, outbox: Outbox, session: aiohttp.ClientSession) -> None:
        self._target, self._outbox, self._session = target, outbox, session
        self._quiet_until = 0.0

    async def run(self, stopping: asyncio.Event) -> None:
        """Finishes what it is sending when `stopping` is set."""
        room, target = asyncio.Semaphore(self._target.at_once), self._target
        async with asyncio.TaskGroup() as tasks:
            while await room.acquire() and not stopping.is_set():
                # Longer than a delivery may take, so that no other process sends it meanwhile.
                lease = partial(in_background, self._outbox.lease, 2 * target.timeout_seconds + 2)
                if time.time() >= self._quiet_until and (post_id := await until_available(lease)):
                    tasks.create_task(self._deliver(post_id)).add_done_callback(
                        lambda _: room.release()
                    )
                else:
                    room.release()
                    await asyncio.sleep(_IDLE_SECONDS)

    async def _deliver(self, post_id: str) -> None:
        # The attempt is counted first, so that after a crash the target is known to be asked again.
        case = await self._change(post_id, _count_attempt, due=None)
        if case.failure or not case.events:
            return
        event, name = case.events[0], self._target.name
        result, failure, due = "delivered", None, time.time()
        if event.type == "verdict.retracted" and "retractions" not in self._target.takes:
            # `erase` leaves one for every target, since it cannot know which of them take it.
            await self._change(post_id, partial(_finish, event.key, None), due)
            return
        try:
            async with asyncio.timeout(self._target.timeout_seconds):
                await self._target.send(event, self._session)
        except Refused as error:
            result, failure = "failed", str(error)
            if isinstance(error, Gone):
                await until_available(partial(in_background, self._outbox.stop))
        except Exception as error:
            # The text of aiohttp's errors may hold the address, and that may hold a secret.
            reason = str(error) if isinstance(error, TryLater) else type(error).__name__
            if time.time() - event.at > _GIVE_UP_SECONDS:
                result, failure = "failed", reason
            else:
                result, due = "retried", self._next_attempt(event, error)
                if event.attempts.bit_count() == 1:
                    log.warning("a delivery waits", target=name, post=post_id, reason=reason)
        if failure:
            log.error("a delivery was given up", target=name, post=post_id, reason=failure)
        metrics.DELIVERIES.labels(name, result).inc()
        finish = partial(_finish, event.key, failure) if result != "retried" else lambda same: same
        await self._change(post_id, finish, due)

    def _next_attempt(self, event: Event, error: Exception) -> float:
        # A target that is down gets a few requests a second, however many posts wait.
        asked = error.seconds if isinstance(error, TryLater) else 0
        self._quiet_until = max(self._quiet_until, time.time() + max(asked, _IDLE_SECONDS))
        return time.time() + max(
            asked, min(2 ** min(event.attempts - 1, 10), _LONGEST_PAUSE_SECONDS)
        )

    async def _change(
        self, post_id: str, change: Callable[[Case], Case], due: float | None
    ) -> Case:
        return await until_available(
            partial(in_background, self._outbox.change, post_id, change, due)
        )


def _count_attempt(case: Case) -> Case:
    for event in case.events[:1]:
        event.attempts += 1
    return case


def _finish(key: str, failure: str | None, case: Case) -> Case:
    if not case.events or case.events[0].key != key:
        return case
    # A failure is kept only if nothing has come after it.
    if failure and len(case.events) == 1:
        return case.model_copy(update={"failure": failure})
    return case.model_copy(update={"events": case.events[1:]})
