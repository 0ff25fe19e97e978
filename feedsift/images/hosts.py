"""What a worker remembers about each image host."""

import asyncio
import time
from email.utils import parsedate_to_datetime

from feedsift.errors import UnusableImage

# A post waits this long for a host that asked for a pause. After that its image is unavailable.
MAX_PAUSE_SECONDS = 15
_DOWN_AFTER_TIMEOUTS = 20
_DOWN_SECONDS = 5


class HostState:
    """One host's connection limit, its `Retry-After`, and its circuit breaker."""

    def __init__(self, connections: int) -> None:
        self.slots = asyncio.Semaphore(connections)
        self.paused_until = 0.0
        self.down_until = 0.0
        self.timeouts = 0

    async def wait_until_allowed(self) -> None:
        """Waits out a short pause. Raises `UnusableImage` if the host is to be left alone."""
        give_up_at = time.monotonic() + MAX_PAUSE_SECONDS
        while self.paused_until > time.monotonic():
            if self.paused_until > give_up_at:
                raise UnusableImage("unavailable")
            await asyncio.sleep(self.paused_until - time.monotonic())
        if self.down_until > time.monotonic():
            raise UnusableImage("unavailable")

    def timed_out(self) -> None:
        """Opens the circuit breaker after many timeouts in a row.

        Posts that waited for a stalled host would otherwise fill the worker and delay all others.
        """
        self.timeouts += 1
        if self.timeouts >= _DOWN_AFTER_TIMEOUTS:
            self.down_until = time.monotonic() + _DOWN_SECONDS


def retry_after_seconds(header: str | None) -> float:
    """Seconds to leave the host alone, at most an hour."""
    if not header:
        return 0
    try:
        is_count = header.isdecimal()
        seconds = (
            int(header) if is_count else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except ValueError:
        return 0
    return min(seconds, 3600)
