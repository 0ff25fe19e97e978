"""Reads the banks topic from its start, and then follows it."""

import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings

from .connection import open_admin, translate_errors
from .reading import open_consumer, partitions_of
from .topics import ensure_topics, topic_id

_RECHECK_SECONDS = 10


class Changes(NamedTuple):
    # Keys and values. A value of None removes its key.
    records: list[tuple[bytes, bytes | None]]
    # Whether these are the topic's first, so that whatever was read before no longer counts.
    is_start: bool
    is_caught_up: bool


class BankReader:
    """Not thread-safe. After `Unavailable` it can be used again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients = ExitStack()
        self._consumer: Any = None
        self._admin: Any = None
        self._ends: dict[Any, int] = {}
        self._topic_id: str | None = None
        self._checked_at = 0.0

    def read(self) -> Changes:
        try:
            return self._read()
        except FeedsiftError:
            raise
        except Exception as error:
            # kafka-python lets errors of any type out, and its consumer may then be unusable.
            self.close()
            raise Unavailable(f"reading the banks failed ({error!r})") from error

    def _read(self) -> Changes:
        with translate_errors(self._settings):
            if is_start := self._consumer is None or self._was_made_again():
                self._open()
            polled = self._consumer.poll(50, 2000)
            records = [(r.key, r.value) for some in polled.values() for r in some if r.key]
            places = self._ends.items()
            return Changes(records, is_start, all(self._position(p) >= end for p, end in places))

    def close(self) -> None:
        self._consumer = None
        self._clients.close()

    def _open(self) -> None:
        self.close()
        ensure_topics(self._settings, self._settings.banks_topic)
        with ExitStack() as clients:
            self._admin = clients.enter_context(open_admin(self._settings))
            self._topic_id = self._current_topic_id()
            consumer = open_consumer(self._settings, max_partition_fetch_bytes=8 * 2**20)
            clients.callback(consumer.close)
            consumer.assign(partitions := partitions_of(consumer, self._settings.banks_topic))
            self._ends, self._checked_at = consumer.end_offsets(partitions), time.monotonic()
            self._consumer, self._clients = consumer, clients.pop_all()

    def _position(self, partition: Any) -> int:
        return self._consumer.position(partition, 1000) or 0

    def _was_made_again(self) -> bool:
        if time.monotonic() - self._checked_at < _RECHECK_SECONDS:
            return False
        self._checked_at, known = time.monotonic(), [*self._ends]
        if not known or self._current_topic_id() != self._topic_id:
            return True
        # Without ids, only a topic that is shorter than what was read gives itself away.
        ends = {} if self._topic_id else self._consumer.end_offsets(known)
        return any(end < self._position(partition) for partition, end in ends.items())

    def _current_topic_id(self) -> str | None:
        return topic_id(self._admin, self._settings.banks_topic)
