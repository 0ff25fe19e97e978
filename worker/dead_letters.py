"""Records that cannot be judged: the original bytes, with the reason and origin in a header."""

import time
from collections import deque
from collections.abc import Sequence

from feedsift.common.batching import Batcher
from feedsift.common.logs import log
from feedsift.common.retrying import in_background, until_available
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender, TooLarge
from feedsift.records.verdict import Revision
from feedsift.records.versioned import VersionedRecord
from feedsift.settings import Settings

from . import metrics
from .records import Record
from .size_limits import SizeLimits

HEADER = "feedsift.dead"
FLOOD_LETTERS = 100
FLOOD_SECONDS = 60
_KEPT_BYTES = 4096


class Origin(VersionedRecord):
    """The header of a dead letter: why its record failed, and where that record was."""

    reason: str
    topic: str
    partition: int
    offset: int
    revision: Revision
    # Kafka would not take all of it. The whole record is still at `offset`, until it expires.
    truncated: bool


class DeadLetters:
    """Writes dead letters, and logs them.

    `write` returns once Kafka has the letter. With exactly-once delivery it returns the letter
    instead, for the transaction to send.
    """

    def __init__(self, settings: Settings, size_limits: SizeLimits) -> None:
        self._settings = settings
        self._size_limits = size_limits
        self._sender = Sender(settings, settings.dead_topic)
        self._batcher: Batcher[tuple[Record, str], None] = Batcher(self._write_batch, 100)
        self._recent: deque[float] = deque(maxlen=FLOOD_LETTERS)
        self._alarmed_at = -float("inf")
        metrics.DEAD_LETTER_FLOOD.set_function(self._is_flood)

    async def write(self, record: Record, reason: str) -> Message | None:
        self._report(record, reason)
        if self._settings.exactly_once:
            return self._largest_that_fits(record, reason)
        await self._batcher.submit((record, reason))
        return None

    def _report(self, record: Record, reason: str) -> None:
        metrics.DEAD_LETTERS.inc()
        self._recent.append(now := time.monotonic())
        if not self._is_flood():
            log.warning(
                "dead letter", reason=reason, partition=record.partition, offset=record.offset
            )
        elif now - self._alarmed_at > FLOOD_SECONDS:
            self._alarmed_at = now
            log.error("flood of dead letters: see `feedsift dead-letters list`", latest=reason)

    def _is_flood(self) -> bool:
        full = len(self._recent) == FLOOD_LETTERS
        return full and time.monotonic() - self._recent[0] < FLOOD_SECONDS

    async def _write_batch(self, letters: list[tuple[Record, str]]) -> Sequence[None]:
        await until_available(lambda: in_background(self._send, letters))
        return [None] * len(letters)

    def _send(self, letters: list[tuple[Record, str]]) -> None:
        while True:
            messages = [self._largest_that_fits(*letter) for letter in letters]
            try:
                self._sender.send(messages)
            except TooLarge as error:
                self._size_limits.note_refusal(error.message)
            else:
                return

    def _largest_that_fits(self, record: Record, reason: str) -> Message:
        for kept_bytes in (None, _KEPT_BYTES, 0):
            message = self._message(record, reason, kept_bytes)
            if self._size_limits.fits(message):
                return message
        raise TooLarge(message)

    def _message(self, record: Record, reason: str, kept_bytes: int | None) -> Message:
        origin = Origin(
            reason=reason[:1000],
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            revision=record.revision,
            truncated=kept_bytes is not None,
        )
        key, value = (part and part[:kept_bytes] for part in (record.key, record.value))
        if key is None and value is None:
            key = b""  # kafka-python sends no message that has neither.
        headers = [(HEADER, origin.to_json())]
        return Message(self._settings.dead_topic, key, value, headers)
