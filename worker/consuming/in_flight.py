"""The records that were read but are not finished: their number, size and offsets."""

import threading
from typing import Any

from feedsift.kafka.sending import Message
from feedsift.worker.records import Record

from .offsets import OffsetTracker


class InFlight:
    """Applies backpressure, and knows which offsets may be committed. It is thread-safe.

    The consumer's thread starts records, and the event loop finishes them.
    """

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count = max_count
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._trackers: dict[int, OffsetTracker] = {}
        self.count = 0
        self._bytes = 0

    def start(self, polled: Any) -> tuple[Record, OffsetTracker]:
        """Counts a record that kafka-python gave. Pass what this returns to `finish`."""
        record = Record.from_kafka(polled)
        with self._changed:
            tracker = self._trackers.get(record.partition)
            if tracker is None or not tracker.continues_with(record.offset):
                tracker = self._trackers[record.partition] = OffsetTracker()
            tracker.start(record.offset)
            self.count += 1
            self._bytes += record.size
        return record, tracker

    def finish(self, record: Record, tracker: OffsetTracker, message: Message | None) -> None:
        """Call this only when the record's outcome is stored.

        With exactly-once delivery, `message` is what the transaction must still send.
        """
        with self._changed:
            tracker.finish(record.offset, message)
            self.count -= 1
            self._bytes -= record.size
            if self._room():
                self._changed.notify_all()

    def keep_only(self, partitions: set[int]) -> None:
        """Forgets the other partitions. Their records still finish, but are not committed."""
        with self._changed:
            self._trackers = {p: self._trackers[p] for p in partitions & self._trackers.keys()}

    def take_finished(self) -> tuple[dict[int, int], list[Message]]:
        """The offsets that may be committed, and the held messages that must go with them."""
        with self._changed:
            offsets = {p: tracker.committable for p, tracker in self._trackers.items()}
            messages = [m for tracker in self._trackers.values() for m in tracker.release()]
        return {p: offset for p, offset in offsets.items() if offset is not None}, messages

    def wait_for_room(self, seconds: float) -> int:
        """How many more records may start; 0 if there is still no room after `seconds`."""
        with self._changed:
            return self._changed.wait_for(self._room, seconds)

    def _room(self) -> int:
        if (
            self._bytes + sum(tracker.held_bytes for tracker in self._trackers.values())
            >= self._max_bytes
        ):
            return 0
        room = self._max_count - self.count
        # Waiting for an eighth to be free saves a poll for every single record.
        return room if room > self._max_count // 8 else 0
