"""The records that were read but are not finished: their number, size and offsets."""

import threading
from typing import Any

from feedsift.broker import Message

from .offsets import Ledger
from .records import Record


class InFlight:
    """Shared by the intake's thread, which starts records, and the loop, which finishes them."""

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count = max_count
        self._max_bytes = max_bytes
        self._changed = threading.Condition()
        self._ledgers: dict[int, Ledger] = {}
        self.count = 0
        self._bytes = 0

    def start(self, polled: Any) -> tuple[Record, Ledger]:
        """Takes a kafka-python record."""
        record = Record.from_kafka(polled)
        with self._changed:
            ledger = self._ledgers.get(record.partition)
            if ledger is None or not ledger.continues_with(record.offset):
                ledger = self._ledgers[record.partition] = Ledger()
            ledger.start(record.offset)
            self.count += 1
            self._bytes += record.size
        return record, ledger

    def finish(self, record: Record, ledger: Ledger, message: Message | None) -> None:
        """Call only when the record's outcome is written, but for a transaction's `message`."""
        with self._changed:
            ledger.finish(record.offset, message)
            self.count -= 1
            self._bytes -= record.size
            if self._room():
                self._changed.notify_all()

    def keep_only(self, partitions: set[int]) -> None:
        """Records of the others still finish, but no longer move an offset."""
        with self._changed:
            self._ledgers = {p: self._ledgers[p] for p in partitions & self._ledgers.keys()}

    def take_finished(self) -> tuple[dict[int, int], list[Message]]:
        """The offsets that may be committed, and the held messages that must go with them."""
        with self._changed:
            offsets = {p: ledger.committable for p, ledger in self._ledgers.items()}
            messages = [m for ledger in self._ledgers.values() for m in ledger.release()]
        return {p: offset for p, offset in offsets.items() if offset is not None}, messages

    def wait_for_room(self, seconds: float) -> int:
        """How many more records may start; 0 if there is still no room after `seconds`."""
        with self._changed:
            return self._changed.wait_for(self._room, seconds)

    def _room(self) -> int:
        if (
            self._bytes + sum(ledger.held_bytes for ledger in self._ledgers.values())
            >= self._max_bytes
        ):
            return 0
        room = self._max_count - self.count
        # Waiting for an eighth to be free saves a poll for every single record.
        return room if room > self._max_count // 8 else 0
