"""Which offset of a partition may be committed, when records finish in any order."""

import heapq
from collections import OrderedDict

from feedsift.broker import Message


class Ledger:
    """One unbroken reading of one partition. Memory follows the unfinished records alone."""

    def __init__(self) -> None:
        self._unfinished: OrderedDict[int, None] = OrderedDict()
        self._next: int | None = None
        self._held: list[tuple[int, Message]] = []
        self.held_bytes = 0

    def continues_with(self, offset: int) -> bool:
        """Offsets may have gaps, but a step back starts a new reading."""
        return self._next is None or offset >= self._next

    def start(self, offset: int) -> None:
        self._unfinished[offset] = None
        self._next = offset + 1

    def finish(self, offset: int, message: Message | None = None) -> None:
        """A `message` is held for the transaction that commits this offset."""
        del self._unfinished[offset]
        if message:
            heapq.heappush(self._held, (offset, message))
            self.held_bytes += len(message.value or b"")

    @property
    def committable(self) -> int | None:
        """Every record before this offset is finished."""
        return next(iter(self._unfinished), self._next)

    def release(self) -> list[Message]:
        """The held messages of the records before `committable`, in order."""
        end, released = self.committable or 0, []
        while self._held and self._held[0][0] < end:
            released.append(heapq.heappop(self._held)[1])
        self.held_bytes -= sum(len(message.value or b"") for message in released)
        return released
