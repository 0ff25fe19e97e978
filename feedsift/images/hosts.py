"""What a worker remembers about each image host."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Literal

from feedsift.errors import UnusableImage

# A post waits this long for a host that asked for a pause. After that its image is unavailable.
MAX_PAUSE_SECONDS = 15
SLOW_SECONDS = 1
_DOWN_AFTER_TIMEOUTS = 20
_DOWN_SECONDS = 5

Speed = Literal["unknown", "fast", "slow"]


class HostState:
    """One host's connection limit, its speed, its `Retry-After`, and its circuit breaker."""

    def __init__(self, connections: int) -> None:
        self.slots = asyncio.Semaphore(connections)
        self._paused_until = 0.0
        self._down_until = 0.0
        self._timeouts = 0
        self._open_requests = 0
        # When a request last ended, or began with no other open.
        self._moved_at = 0.0
        self._mean_seconds: float | None = None

    @property
    def speed(self) -> Speed:
        """Slow if its requests take over a second, or if none has ended for that long."""
        now = time.monotonic()
        is_stuck = self._open_requests and now - self._moved_at > SLOW_SECONDS
        if is_stuck or self._paused_until > now or (self._mean_seconds or 0) > SLOW_SECONDS:
            return "slow"
        return "unknown" if self._mean_seconds is None else "fast"

    @property
    def is_timing_out(self) -> bool:
        """Whether the last request that ended did so by a timeout."""
        return self._timeouts > 0

    async def wait_until_allowed(self) -> None:
        """Waits out a short pause. Raises `UnusableImage` if the host is to be left alone."""
        give_up_at = time.monotonic() + MAX_PAUSE_SECONDS
        while self._paused_until > time.monotonic():
            if self._paused_until > give_up_at:
                raise UnusableImage("unavailable")
            await asyncio.sleep(self._paused_until - time.monotonic())
        if self._down_until > time.monotonic():
            raise UnusableImage("unavailable")

    def pause(self, retry_after: str | None) -> None:
        until = time.monotonic() + retry_after_seconds(retry_after)
        self._paused_until = max(self._paused_until, until)

    @contextmanager
    def request(self, seconds_spent: Callable[[], float]) -> Iterator[None]:
        """Wraps one request. `seconds_spent` is a clock that runs only while the host is the delay.

        Many timeouts in a row open the circuit breaker. Sending only headers does not close it.
        """
        if not self._open_requests:
            self._moved_at = time.monotonic()
        self._open_requests += 1
        started, timeouts = seconds_spent(), 0
        try:
            yield
        except TimeoutError:
            timeouts = self._timeouts + 1
            raise
        finally:
            self._open_requests -= 1
            self._moved_at, self._timeouts = time.monotonic(), timeouts
            if timeouts >= _DOWN_AFTER_TIMEOUTS:
                self._down_until = self._moved_at + _DOWN_SECONDS
            seconds = seconds_spent() - started
            mean = seconds if self._mean_seconds is None else self._mean_seconds
            self._mean_seconds = 0.9 * mean + 0.1 * seconds


def retry_after_seconds(header: str | None) -> float:
    """Seconds to leave the host alone, at most an hour."""
    if not header:
        return 0
    try:
        is_count = header.isdecimal()
        seconds = (
            int(header) if is_count else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return min(seconds, 3600)
