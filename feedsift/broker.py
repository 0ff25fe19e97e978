"""Kafka connections, topics, and a sender that knows what was acknowledged."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors

from .errors import FeedsiftError, Unavailable
from .logs import log
from .settings import Settings, without_secrets

_MAX_MESSAGE_BYTES = 16 * 2**20
_TOO_LARGE = (kafka_errors.MessageSizeTooLargeError, kafka_errors.RecordListTooLargeError)


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    timestamp_ms: int | None = None


class TooLarge(FeedsiftError):
    """The broker will never accept this message."""


def connection(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "client_id": "feedsift",
        "bootstrap_timeout_ms": int(settings.connect_seconds * 1000),
        "reconnect_backoff_max_ms": 2000,
    }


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
    configs = {
        # The broker's clock, so that producers whose clocks differ cannot reorder revisions.
        settings.posts_topic: {"message.timestamp.type": "LogAppendTime"},
        # Not compacted: compaction keeps a key's last record, which need not be its newest.
        settings.verdicts_topic: {"retention.ms": str(settings.ttl_seconds * 1000)},
        settings.dead_topic: {"retention.ms": "-1", "max.message.bytes": str(_MAX_MESSAGE_BYTES)},
    }
    with reaching_kafka(settings), closing(KafkaAdminClient(**connection(settings))) as admin:
        for name in sorted(set(names) - set(admin.list_topics())):
            partitions = 1 if name == settings.dead_topic else settings.partitions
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


class Sender:
    """Not thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: KafkaProducer | None = None

    def send(self, messages: Sequence[Message]) -> None:
        """Returns when every message is acknowledged. After an error, any may have arrived."""
        try:
            if self._producer is None:
                self._producer = self._connect()
            futures = [
                self._producer.send(m.topic, m.value, m.key, [*m.headers], None, m.timestamp_ms)
                for m in messages
            ]
            self._producer.flush()
            for future in futures:
                future.get()
        except (kafka_errors.KafkaError, OSError) as error:
            # An idempotent producer may refuse all further work after a failure.
            self.close()
            if isinstance(error, _TOO_LARGE):
                raise TooLarge(f"Kafka refused a message as too large: {error}") from error
            raise _unavailable(self._settings, error) from error

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close(timeout=0)

    def _connect(self) -> KafkaProducer:
        patience_ms = int(self._settings.connect_seconds * 1000)
        return KafkaProducer(
            **connection(self._settings),
            metrics_enabled=False,
            acks="all",
            # `flush` sends at once, so this only keeps a call's messages in one batch.
            linger_ms=100,
            batch_size=256 * 1024,
            max_request_size=_MAX_MESSAGE_BYTES,
            max_block_ms=patience_ms,
            request_timeout_ms=patience_ms,
            delivery_timeout_ms=2 * patience_ms + 100,
        )
