"""A record of the posts topic, and how an earlier one is sent through again."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from feedsift.kafka.messages import Message
from feedsift.records.verdict import Revision

REVISION_HEADER = "feedsift.revision"
_REVISION = TypeAdapter(Revision)


@dataclass(frozen=True, slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    revision: Revision
    key: bytes | None
    value: bytes | None

    @classmethod
    def from_kafka(cls, polled: Any) -> "Record":
        revision = Revision(polled.timestamp, polled.offset)
        if header := dict(polled.headers).get(REVISION_HEADER):
            with suppress(ValidationError):
                # A header can only make a record older, so it cannot shut out later edits.
                revision = min(revision, _REVISION.validate_json(header))
        return cls(
            polled.topic, polled.partition, polled.offset, revision, polled.key, polled.value
        )

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"")


def resend_message(record: Record) -> Message:
    """Makes a message that sends an earlier record through the workers again.

    It keeps its old revision, so that it loses to any edit or deletion that came after it.
    """
    headers = [(REVISION_HEADER, _REVISION.dump_json(record.revision))]
    return Message(record.topic, record.key, record.value, headers)
