"""Consumers, a group's lag, and reading a topic to its end."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings

from .connection import client_options, translate_errors


def open_consumer(settings: Settings, **options: Any) -> KafkaConsumer:
    """A consumer that never commits by itself, and starts at the oldest record."""
    options.setdefault("auto_offset_reset", "earliest")
    return KafkaConsumer(
        **client_options(settings),
        metrics_enabled=False,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        isolation_level="read_committed",
        fetch_max_bytes=8 * 2**20,
        # For brokers that ignore the limit above.
        receive_message_max_bytes=2**30,
        **options,
    )


def partitions_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for n in sorted(consumer.partitions_for_topic(topic))]


def is_of_another_topic(commit: OffsetAndMetadata, topic_id: str) -> bool:
    """Whether a worker made this commit for an earlier topic of the same name."""
    return bool(topic_id and commit.metadata and commit.metadata != topic_id)


def lag_of(settings: Settings) -> int:
    """How many records of the posts topic the workers have not committed yet."""
    with (
        translate_errors(settings),
        closing(open_consumer(settings, group_id=settings.group)) as consumer,
    ):
        partitions = partitions_of(consumer, settings.posts_topic)
        if not partitions:
            return 0
        starts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        timeout_ms = int(settings.connect_seconds * 1000)
        done = {p: consumer.committed(p, timeout_ms=timeout_ms) or 0 for p in partitions}
        return sum(max(0, ends[p] - max(done[p], starts[p])) for p in partitions)


def read_topic(settings: Settings, topic: str, after_group: str | None = None) -> Iterator[Any]:
    """Gives the records that a topic holds now, and commits nothing.

    With `after_group`, it starts at that group's committed offsets.
    """
    with (
        translate_errors(settings),
        closing(open_consumer(settings, group_id=after_group)) as reader,
    ):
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


def read_latest(settings: Settings, topic: str, count: int) -> list[Any]:
    """Up to `count` of the newest records of each partition, or those that come within 2 s."""
    with translate_errors(settings), closing(open_consumer(settings)) as reader:
        partitions, records = partitions_of(reader, topic), []
        reader.assign(partitions)
        starts, ends = reader.beginning_offsets(partitions), reader.end_offsets(partitions)
        for partition in partitions:
            reader.seek(partition, max(starts[partition], ends[partition] - count))
        deadline = time.monotonic() + 2
        while time.monotonic() < deadline and any(reader.position(p) < ends[p] for p in partitions):
            records += [record for some in reader.poll(200).values() for record in some]
        return records
