"""Sends messages, and reports success only when Kafka has acknowledged them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka import errors as kafka_errors

from feedsift.errors import FeedsiftError
from feedsift.records.verdict import Revision
from feedsift.settings import Settings

from .connection import client_options, unavailable_error
from .messages import Message
from .topics import MAX_MESSAGE_BYTES, ensure_topics

_TOO_LARGE = (kafka_errors.MessageSizeTooLargeError, kafka_errors.RecordListTooLargeError)


class TooLarge(FeedsiftError):
    """The broker will never accept `message`. Other messages of the call may have arrived."""

    def __init__(self, message: Message) -> None:
        super().__init__(
            f"a message of about {message.size:,} bytes is too large for the topic "
            f"`{message.topic}`. Raise that topic's max.message.bytes."
        )
        self.message = message


def open_producer(settings: Settings, **options: Any) -> KafkaProducer:
    timeout_ms = int(settings.connect_seconds * 1000)
    return KafkaProducer(
        **client_options(settings),
        metrics_enabled=False,
        acks="all",
        # A topic that the broker made by itself would have the wrong settings.
        allow_auto_create_topics=False,
        # `send_all` flushes, so this only keeps a call's messages in one batch.
        linger_ms=100,
        batch_size=256 * 1024,
        max_request_size=2 * MAX_MESSAGE_BYTES,
        max_block_ms=timeout_ms,
        delivery_timeout_ms=2 * timeout_ms + 100,
        **options,
    )


def send_all(producer: KafkaProducer, messages: Sequence[Message]) -> list[Revision]:
    """Returns each message's place once all are acknowledged.

    Raises `TooLarge` for the largest message that was refused as such, or kafka-python's error.
    """
    futures = []
    for message in messages:
        try:
            futures.append(
                producer.send(message.topic, message.value, message.key, [*message.headers])
            )
        except _TOO_LARGE as error:
            raise TooLarge(message) from error
    deadline = time.monotonic() + _delivery_seconds(producer)
    # kafka-python splits a batch that is too large for its topic, and sends the halves. `flush`
    # then raises this although nothing has failed, so only each message's own result counts.
    with suppress(kafka_errors.UnknownError):
        producer.flush(timeout=_delivery_seconds(producer))
    places, refused = [], []
    for message, future in zip(messages, futures, strict=True):
        try:
            place = future.get(timeout=max(0.1, deadline - time.monotonic()))
            places.append(Revision(place.timestamp, place.offset))
        except _TOO_LARGE:
            refused.append(message)
    if refused:
        raise TooLarge(max(refused, key=lambda message: message.size))
    return places


def close_producer(producer: KafkaProducer) -> None:
    with suppress(kafka_errors.KafkaError):
        # kafka-python will not close while it holds messages, so they must expire first.
        producer.flush(timeout=_delivery_seconds(producer))
        producer.close(timeout=0)


def _delivery_seconds(producer: KafkaProducer) -> float:
    return float(producer.config["delivery_timeout_ms"] / 1000 + 1)


class Sender:
    """A producer that reconnects after a failure. It is not thread-safe.

    Before its first message, and after each failure, it creates those of `topics` that are missing.
    """

    def __init__(self, settings: Settings, *topics: str) -> None:
        self._settings = settings
        self._topics = topics
        self._producer: KafkaProducer | None = None

    def send(self, messages: Sequence[Message]) -> list[Revision]:
        """Returns when every message is acknowledged.

        Raises `Unavailable` or `TooLarge`, after which any of them may have arrived.
        """
        if self._producer is None and self._topics:
            ensure_topics(self._settings, *self._topics)
        try:
            if self._producer is None:
                self._producer = open_producer(self._settings)
            return send_all(self._producer, messages)
        except (kafka_errors.KafkaError, OSError, TooLarge) as error:
            # An idempotent producer may refuse all further work after a failure.
            self.close()
            if isinstance(error, TooLarge):
                raise
            raise unavailable_error(self._settings, error) from error

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            close_producer(producer)
