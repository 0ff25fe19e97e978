"""Sends messages, and reports success only when Kafka has acknowledged them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from kafka import KafkaProducer
from kafka import errors as kafka_errors

from feedsift.errors import FeedsiftError
from feedsift.records.post import Deletion, Post
from feedsift.records.verdict import Revision
from feedsift.settings import Settings

from .connection import MAX_MESSAGE_BYTES, client_options, unavailable_error
from .topics import ensure_topics

_TOO_LARGE = (kafka_errors.MessageSizeTooLargeError, kafka_errors.RecordListTooLargeError)


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class TooLarge(FeedsiftError):
    """The broker will never accept this message."""


def post_message(settings: Settings, post: Post | Deletion) -> Message:
    value = orjson.dumps(post) if isinstance(post, Post) else None
    return Message(settings.posts_topic, post.id.encode(), value)


def open_producer(settings: Settings, **options: Any) -> KafkaProducer:
    timeout_ms = int(settings.connect_seconds * 1000)
    return KafkaProducer(
        **client_options(settings),
        metrics_enabled=False,
        acks="all",
        # `send_all` flushes, so this only keeps a call's messages in one batch.
        linger_ms=100,
        batch_size=256 * 1024,
        max_request_size=MAX_MESSAGE_BYTES,
        max_block_ms=timeout_ms,
        delivery_timeout_ms=2 * timeout_ms + 100,
        **options,
    )


def send_all(producer: KafkaProducer, messages: Sequence[Message]) -> list[Revision]:
    futures = [producer.send(m.topic, m.value, m.key, [*m.headers]) for m in messages]
    _flush(producer)
    places = (future.get(timeout=1) for future in futures)
    return [Revision(place.timestamp, place.offset) for place in places]


def close_producer(producer: KafkaProducer) -> None:
    with suppress(kafka_errors.KafkaError):
        # kafka-python will not close while it holds messages, so they must expire first.
        _flush(producer)
        producer.close(timeout=0)


def _flush(producer: KafkaProducer) -> None:
    producer.flush(timeout=producer.config["delivery_timeout_ms"] / 1000 + 1)


class Sender:
    """A producer that reconnects after a failure. It is not thread-safe.

    Before its first message it creates those of `topics` that are missing.
    """

    def __init__(self, settings: Settings, *topics: str) -> None:
        self._settings = settings
        self._topics = topics
        self._producer: KafkaProducer | None = None

    def send(self, messages: Sequence[Message]) -> list[Revision]:
        """Returns when every message is acknowledged. After an error, any may have arrived."""
        if self._topics:
            ensure_topics(self._settings, *self._topics)
            self._topics = ()
        try:
            if self._producer is None:
                self._producer = open_producer(self._settings)
            return send_all(self._producer, messages)
        except (kafka_errors.KafkaError, OSError) as error:
            # An idempotent producer may refuse all further work after a failure.
            self.close()
            if isinstance(error, _TOO_LARGE):
                raise TooLarge(f"Kafka refused a message as too large: {error}") from error
            raise unavailable_error(self._settings, error) from error

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            close_producer(producer)
