"""Waits out an outage of Kafka, Redis or Triton, and runs blocking calls in threads."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    wait_exponential_jitter,
)

from feedsift.errors import Unavailable

from .logs import log

_calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
_idle_threads = threading.Semaphore(0)


async def until_available[Result](attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Calls `attempt` until it no longer raises `Unavailable`, however long that takes."""
    # tenacity is set up only after a failure. That takes time, and leaves garbage to collect.
    try:
        return await attempt()
    except Unavailable as error:
        _warn(error)
    async for trial in AsyncRetrying(**_policy(longest_pause=2)):
        with trial:
            result = await attempt()
    return result


def blocking_until_available[Result](
    attempt: Callable[[], Result], longest_pause: float = 2
) -> Result:
    try:
        return attempt()
    except Unavailable as error:
        _warn(error)
    return Retrying(**_policy(longest_pause))(attempt)


async def in_background[Result](call: Callable[..., Result], *arguments: object) -> Result:
    """Like `asyncio.to_thread`, but a call that hangs on a dead service cannot delay the exit."""
    future: Future[Result] = Future()
    # Threads are reused, because starting one blocks the event loop until it is scheduled.
    if not _idle_threads.acquire(blocking=False):
        threading.Thread(target=_take_calls, daemon=True).start()
    _calls.put((future, partial(call, *arguments)))
    return await asyncio.wrap_future(future)


def _take_calls() -> None:
    while True:
        _settle(*_calls.get())
        _idle_threads.release()


def _settle[Result](future: Future[Result], call: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)


def _policy(longest_pause: float) -> dict[str, Any]:
    return {
        "retry": retry_if_exception_type(Unavailable),
        "wait": wait_exponential_jitter(longest_pause / 20, max=longest_pause, jitter=0.1),
        "before_sleep": _report,
    }


def _report(state: RetryCallState) -> None:
    if state.outcome and state.attempt_number % 10 == 0:
        _warn(state.outcome.exception())


def _warn(error: BaseException | None) -> None:
    log.warning("waiting for a service", reason=str(error))
