"""Kafka connections, topics, and a sender that knows what was acknowledged."""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import orjson
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors

from .errors import FeedsiftError, Unavailable
from .logs import log
from .posts import Deletion, Post
from .settings import Settings, without_secrets
from .verdicts import Revision

_MAX_MESSAGE_BYTES = 16 * 2**20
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


def connection(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "client_id": "feedsift",
        "bootstrap_timeout_ms": int(settings.connect_seconds * 1000),
        "request_timeout_ms": int(settings.connect_seconds * 1000),
        "reconnect_backoff_max_ms": 2000,
        "security_protocol": settings.kafka_security_protocol,
    }
    if "SSL" in settings.kafka_security_protocol:
        options["ssl_context"] = tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if "SASL" in settings.kafka_security_protocol:
        if settings.kafka_username is None or settings.kafka_password is None:
            raise FeedsiftError("SASL needs FEEDSIFT_KAFKA_USERNAME and FEEDSIFT_KAFKA_PASSWORD")
        options |= {
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


@contextmanager
def reaching_kafka(settings: Settings) -> Iterator[None]:
    """Turns the client's errors into one that names the broker."""
    try:
        yield
    except (kafka_errors.KafkaError, OSError) as error:
        raise _unavailable(settings, error) from error


def _unavailable(settings: Settings, error: Exception) -> Unavailable:
    return Unavailable(
        f"Kafka at {without_secrets(settings.kafka)} cannot be used ({error}). "
        "Set FEEDSIFT_KAFKA to your broker, or start a local one with `feedsift up`."
    )


def ensure_topics(settings: Settings, *names: str) -> None:
    """Creates those that are missing. An existing topic is left as it is."""
    kept = {"cleanup.policy": "delete", "retention.ms": str(settings.ttl_seconds * 1000)}
    configs = {
        # The broker's clock, so that producers whose clocks differ cannot reorder revisions.
        settings.posts_topic: kept | {"message.timestamp.type": "LogAppendTime"},
        # Not compacted: compaction keeps a key's last record, which need not be its newest.
        settings.verdicts_topic: kept,
        settings.reviews_topic: {
            "cleanup.policy": "compact",
            "max.compaction.lag.ms": str(86_400_000),
        },
        settings.dead_topic: kept
        | {"retention.ms": "-1", "max.message.bytes": str(_MAX_MESSAGE_BYTES)},
    }
    with reaching_kafka(settings), closing(KafkaAdminClient(**connection(settings))) as admin:
        for name in sorted(set(names) - set(admin.list_topics())):
            is_small = name in (settings.dead_topic, settings.reviews_topic)
            partitions = 1 if is_small else settings.partitions
            topic = {"num_partitions": partitions, "configs": configs[name]}
            try:
                admin.create_topics({name: topic}, wait_for_metadata=True)
            except kafka_errors.TopicAlreadyExistsError:
                log.debug("another process created the topic", topic=name)


def open_consumer(settings: Settings, **options: Any) -> KafkaConsumer:
    """Never commits by itself, and starts at the oldest record."""
    return KafkaConsumer(
        **connection(settings),
        metrics_enabled=False,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        allow_auto_create_topics=False,
        isolation_level="read_committed",
        fetch_max_bytes=8 * 2**20,
        # For brokers that ignore the limit above.
        receive_message_max_bytes=2**30,
        **options,
    )


def partitions_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for n in sorted(consumer.partitions_for_topic(topic))]


def lag_of(settings: Settings) -> int:
    """How many posts the group has not committed yet."""
    with (
        reaching_kafka(settings),
        closing(open_consumer(settings, group_id=settings.group)) as group,
    ):
        partitions = partitions_of(group, settings.posts_topic)
        if not partitions:
            return 0
        starts, ends = group.beginning_offsets(partitions), group.end_offsets(partitions)
        return sum(max(0, ends[p] - max(group.committed(p) or 0, starts[p])) for p in partitions)


def read_topic(settings: Settings, topic: str, after_group: str | None = None) -> Iterator[Any]:
    """The records that are there now: all, or those past a group's commits. Commits nothing."""
    with reaching_kafka(settings), closing(open_consumer(settings, group_id=after_group)) as reader:
        partitions = partitions_of(reader, topic)
        if not partitions:
            raise FeedsiftError(f"Kafka at {settings.kafka} has no topic `{topic}`")
        reader.assign(partitions)
        ends = reader.end_offsets(partitions)
        moved_at = time.monotonic()
        while any((reader.position(p, 1000) or 0) < ends[p] for p in partitions):
            for partition, records in reader.poll(200).items():
                yield from (record for record in records if record.offset < ends[partition])
                moved_at = time.monotonic()
            if time.monotonic() - moved_at > 3 * settings.connect_seconds:
                raise Unavailable(f"Kafka stopped before the end of `{topic}`")


def open_producer(settings: Settings, **options: Any) -> KafkaProducer:
    patience_ms = int(settings.connect_seconds * 1000)
    return KafkaProducer(
        **connection(settings),
        metrics_enabled=False,
        acks="all",
        # `send_all` flushes, so this only keeps a call's messages in one batch.
        linger_ms=100,
        batch_size=256 * 1024,
        max_request_size=_MAX_MESSAGE_BYTES,
        max_block_ms=patience_ms,
        delivery_timeout_ms=2 * patience_ms + 100,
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
    """Not thread-safe. It creates `topics`, if they are missing, before its first message."""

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
            raise _unavailable(self._settings, error) from error

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            close_producer(producer)
