"""The records that were read but are not finished: their number, size and offsets."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from feedsift.kafka.messages import Message
from feedsift.worker.records import Record

from .offsets import OffsetTracker


class Started(NamedTuple):
    record: Record
    tracker: OffsetTracker


class InFlight:
    """Applies backpressure, and knows which offsets may be committed. It is thread-safe.

    The consumer's thread starts records, and the event loop finishes them.
    """

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count = max_count
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._trackers: dict[int, OffsetTracker] = {}
        self._unfinished = 0
        self._parked = 0
        self._bytes = 0

    @property
    def count(self) -> int:
        """The records that are being worked on, which leaves out the parked ones."""
        return self._unfinished - self._parked

    def is_empty(self) -> bool:
        return not self._unfinished

    def start(self, polled: Any) -> Started:
        """Counts a record that kafka-python gave. Pass what this returns to `finish`."""
        record = Record.from_kafka(polled)
        with self._changed:
            tracker = self._tracker_at(record.partition, record.offset)
            tracker.start(record.offset)
            self._unfinished += 1
            self._bytes += record.size
        return Started(record, tracker)

    def finish(self, record: Record, tracker: OffsetTracker, message: Message | None) -> None:
        """Call this only when the record's outcome is stored.

        With exactly-once delivery, `message` is what the transaction must still send.
        """
        with self._changed:
            tracker.finish(record.offset, message)
            self._unfinished -= 1
            self._bytes -= record.size
            self._notify_if_room()

    def set_parked(self, count: int) -> None:
        """Parked records wait for a slow host, and count only against the limit of bytes."""
        with self._changed:
            self._parked = count
            self._notify_if_room()

    def pass_to(self, positions: Mapping[int, int]) -> None:
        """Notes that every record before each partition's position has been started."""
        with self._changed:
            for partition, position in positions.items():
                self._tracker_at(partition, position).pass_to(position)

    def keep_only(self, partitions: set[int]) -> None:
        """Forgets the other partitions. Their records still finish, but are not committed."""
        with self._changed:
            self._trackers = {p: self._trackers[p] for p in partitions & self._trackers.keys()}

    def committable(self) -> dict[int, int]:
        with self._changed:
            offsets = {p: tracker.committable for p, tracker in self._trackers.items()}
        return {p: offset for p, offset in offsets.items() if offset is not None}

    def take_finished(self) -> tuple[dict[int, int], list[Message]]:
        """The offsets that may be committed, and the held messages that must go with them."""
        with self._changed:
            messages = [m for tracker in self._trackers.values() for m in tracker.release()]
            return self.committable(), messages

    def wait_for_room(self, seconds: float) -> int:
        """How many more records may start; 0 if there is still no room after `seconds`."""
        with self._changed:
            return self._changed.wait_for(self._room, seconds)

    def _tracker_at(self, partition: int, offset: int) -> OffsetTracker:
        tracker = self._trackers.get(partition)
        if tracker is None or not tracker.continues_with(offset):
            tracker = self._trackers[partition] = OffsetTracker()
        return tracker

    def _notify_if_room(self) -> None:
        if self._room():
            self._changed.notify_all()

    def _room(self) -> int:
        held_bytes = sum(tracker.held_bytes for tracker in self._trackers.values())
        if self._bytes + held_bytes >= self._max_bytes:
            return 0
        room = self._max_count - self.count
        # Waiting for an eighth to be free saves a poll for every single record.
        return room if room > self._max_count // 8 else 0
