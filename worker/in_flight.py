"""The records that were read but are not finished: their number, size and offsets."""

import threading
from dataclasses import dataclass
from typing import Any

from feedsift.verdicts import Revision

from .offsets import Ledger


@dataclass(frozen=True, slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    revision: Revision
    key: bytes | None
    value: bytes | None
    ledger: Ledger

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"")


class InFlight:
    """Shared by the intake's thread, which starts records, and the loop, which finishes them."""

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count = max_count
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._ledgers: dict[int, Ledger] = {}
        self.count = 0
        self._bytes = 0

    def start(self, message: Any) -> Record:
        """Takes a kafka-python record."""
        with self._changed:
            ledger = self._ledgers.get(message.partition)
            if ledger is None or not ledger.continues_with(message.offset):
                ledger = self._ledgers[message.partition] = Ledger()
            ledger.start(message.offset)
            record = Record(
                topic=message.topic,
                partition=message.partition,
                offset=message.offset,
                revision=Revision(message.timestamp, message.offset),
                key=message.key,
                value=message.value,
                ledger=ledger,
            )
            self.count += 1
            self._bytes += record.size
            return record

    def finish(self, record: Record) -> None:
        """Call only when the record is in both sinks or in the dead-letter topic."""
        with self._changed:
            record.ledger.finish(record.offset)
            self.count -= 1
            self._bytes -= record.size
            if self._room():
                self._changed.notify_all()

    def keep_only(self, partitions: set[int]) -> None:
        """Records of the others still finish, but no longer move an offset."""
        with self._changed:
            self._ledgers = {p: self._ledgers[p] for p in partitions & self._ledgers.keys()}

    def committable(self) -> dict[int, int]:
        with self._changed:
            offsets = {p: ledger.committable for p, ledger in self._ledgers.items()}
        return {p: offset for p, offset in offsets.items() if offset is not None}

    def wait_for_room(self, seconds: float) -> int:
        """How many more records may start; 0 if there is still no room after `seconds`."""
        with self._changed:
            return self._changed.wait_for(self._room, seconds)

    def _room(self) -> int:
        room = self._max_count - self.count
        # Waiting for an eighth to be free saves a poll for every single record.
        return room if room > self._max_count // 8 and self._bytes < self._max_bytes else 0
