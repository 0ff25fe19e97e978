"""A time limit that can be paused."""

import asyncio
import time
from typing import Any


class Deadline:
    """A time limit for a whole download, redirects included.

    It counts only inside `async with`, and there not while it is paused, which it is for waits
    that are not the host's fault. When it is up, the block raises `TimeoutError`.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._spent = 0.0
        self._running_since: float | None = None

    async def __aenter__(self) -> None:
        self._timeout = await asyncio.timeout(None).__aenter__()
        self.resume()

    async def __aexit__(self, *error: Any) -> None:
        self._spent, self._running_since = self.seconds_spent(), None
        await self._timeout.__aexit__(*error)

    def seconds_spent(self) -> float:
        running = 0 if self._running_since is None else time.monotonic() - self._running_since
        return self._spent + running

    def resume(self) -> None:
        if self._running_since is None:
            self._running_since = time.monotonic()
            self._end_in(self._seconds - self._spent)

    def pause(self) -> None:
        self._spent, self._running_since = self.seconds_spent(), None
        self._end_in(None)

    def expire(self) -> None:
        """Ends the block now, as if its time were up."""
        self._end_in(0)

    def _end_in(self, seconds: float | None) -> None:
        if not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self._timeout.reschedule(None if seconds is None else now + seconds)
