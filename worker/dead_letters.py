"""Records that cannot be judged: the original bytes, with the reason and origin as headers."""

from collections.abc import Sequence

import orjson

from feedsift.batching import Batcher
from feedsift.broker import Message, Sender, TooLarge
from feedsift.logs import log
from feedsift.settings import Settings
from feedsift.waiting import in_background, until_available

from .in_flight import Record

HEADER = "feedsift.dead"
SCHEMA = 1
_KEPT_BYTES = 4096


class DeadLetters:
    """`write` returns when Kafka has the dead letter. It waits out any outage."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.dead_topic
        self._sender = Sender(settings)
        self._batcher: Batcher[tuple[Record, str], None] = Batcher(self._write_batch, 100)

    async def write(self, record: Record, reason: str) -> None:
        await self._batcher.submit((record, reason))
        log.warning("dead letter", reason=reason, partition=record.partition, offset=record.offset)

    async def _write_batch(self, letters: list[tuple[Record, str]]) -> Sequence[None]:
        await until_available(lambda: in_background(self._send, letters))
        return [None] * len(letters)

    def _send(self, letters: list[tuple[Record, str]]) -> None:
        try:
            self._sender.send([self._message(*letter) for letter in letters])
        except TooLarge:
            if len(letters) == 1:
                # Its origin still says where the whole record is.
                self._sender.send([self._message(*letters[0], keep=_KEPT_BYTES)])
            else:
                for letter in letters:
                    self._send([letter])

    def _message(self, record: Record, reason: str, keep: int | None = None) -> Message:
        about = {
            "schema": SCHEMA,
            "reason": reason[:1000],
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "revision": [*record.revision],
            "truncated": keep is not None,
        }
        key, value = (part and part[:keep] for part in (record.key, record.value))
        return Message(self._topic, key, value, [(HEADER, orjson.dumps(about))])
