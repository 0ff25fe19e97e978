"""Which offset of a partition may be committed, when records finish in any order."""

import heapq
from collections import OrderedDict

from feedsift.kafka.messages import Message


class OffsetTracker:
    """Tracks one partition from an assignment or a rewind until the next.

    Call `start` in the order of the offsets, and `finish` in any order. Memory grows only with the
    number of unfinished records.
    """

    def __init__(self) -> None:
        self._unfinished: OrderedDict[int, None] = OrderedDict()
        self._next: int | None = None
        self._held: list[tuple[int, Message]] = []
        self.held_bytes = 0

    def continues_with(self, offset: int) -> bool:
        """False if the consumer has gone back, which needs a new tracker. Gaps are normal."""
        return self._next is None or offset >= self._next

    def start(self, offset: int) -> None:
        self._unfinished[offset] = None
        self._next = offset + 1

    def pass_to(self, position: int) -> None:
        """Notes that no record lies between the last one that was started and `position`."""
        self._next = position

    def finish(self, offset: int, message: Message | None = None) -> None:
        """Marks a record as done. Its `message` is kept for the transaction that commits it."""
        del self._unfinished[offset]
        if message:
            heapq.heappush(self._held, (offset, message))
            self.held_bytes += len(message.value or b"")

    @property
    def committable(self) -> int | None:
        """The offset before which every record is finished, or None if none was started."""
        return next(iter(self._unfinished), self._next)

    def release(self) -> list[Message]:
        """The held messages of the records before `committable`, in order."""
        end, released = self.committable or 0, []
        while self._held and self._held[0][0] < end:
            released.append(heapq.heappop(self._held)[1])
        self.held_bytes -= sum(len(message.value or b"") for message in released)
        return released
