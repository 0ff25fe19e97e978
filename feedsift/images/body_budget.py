"""Limits the memory of large downloads, and shares it out among hosts."""

import asyncio
import time
from bisect import insort
from collections import Counter
from contextlib import suppress

from .deadline import Deadline
from .hosts import HostState

BUDGET_BYTES = 96 * 2**20
# While others wait for memory, a download that has some must get this much in every second.
_PROGRESS_BYTES = 64 * 1024
_STALLED_SECONDS = 1
_CHECK_EVERY_SECONDS = 0.25


class Reservation:
    """Memory for one body, from its download until it has been decoded."""

    def __init__(self, host: HostState, size: int, deadline: Deadline) -> None:
        self.host, self.size, self.deadline = host, size, deadline
        self.is_downloading = True
        self.granted = asyncio.Event()
        self.progressed_at = 0.0
        self._received_then = 0

    def note_received(self, total: int) -> None:
        if total - self._received_then >= _PROGRESS_BYTES:
            self._received_then, self.progressed_at = total, time.monotonic()


class BodyBudget:
    """One host gets at most half, and the smallest waiting body goes first.

    No host can keep memory by sending slowly: once another download waits, a stalled one times out.
    """

    def __init__(self, largest_body: int) -> None:
        self._total = max(BUDGET_BYTES, 2 * largest_body)
        self._held: set[Reservation] = set()
        self._bytes_of_host: Counter[HostState] = Counter()
        self._waiting: list[Reservation] = []

    async def reserve(self, wanted: Reservation) -> None:
        """Returns when the memory is free. Call `release` afterwards, even if this raised.

        The download's deadline runs meanwhile only while its host's other requests time out.
        """
        insort(self._waiting, wanted, key=lambda reservation: reservation.size)
        self._grant()
        while not wanted.granted.is_set():
            self._end_stalled_downloads()
            if wanted.host.is_timing_out:
                wanted.deadline.resume()
            else:
                wanted.deadline.pause()
            with suppress(TimeoutError):
                await asyncio.wait_for(wanted.granted.wait(), _CHECK_EVERY_SECONDS)
        wanted.deadline.resume()

    def note_downloaded(self, reservation: Reservation, size: int) -> None:
        """Gives back what was reserved beyond the body's real size."""
        reservation.is_downloading = False
        self._bytes_of_host[reservation.host] += size - reservation.size
        reservation.size = size
        self._grant()

    def release(self, reservation: Reservation) -> None:
        if reservation in self._held:
            self._held.remove(reservation)
            self._bytes_of_host -= Counter({reservation.host: reservation.size})
            self._grant()
        else:
            self._waiting.remove(reservation)

    def _is_at_its_share(self, wanted: Reservation) -> bool:
        return self._bytes_of_host[wanted.host] + wanted.size > self._total // 2

    def _grant(self) -> None:
        free = self._total - self._bytes_of_host.total()
        for wanted in [*self._waiting]:
            if wanted.size > free:
                break
            if not self._is_at_its_share(wanted):
                self._waiting.remove(wanted)
                self._held.add(wanted)
                self._bytes_of_host[wanted.host] += wanted.size
                free -= wanted.size
                wanted.progressed_at = time.monotonic()
                wanted.granted.set()

    def _end_stalled_downloads(self) -> None:
        now = time.monotonic()
        for held in self._held:
            if held.is_downloading and now - held.progressed_at > _STALLED_SECONDS:
                held.deadline.expire()
