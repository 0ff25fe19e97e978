"""Consumers, a group's lag, and reading a topic to its end."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings

from .connection import client_options, translate_errors


def open_consumer(settings: Settings, **options: Any) -> KafkaConsumer:
    """A consumer that never commits by itself, and starts at the oldest record."""
    return KafkaConsumer(
        **client_options(settings),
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
        translate_errors(settings),
        closing(open_consumer(settings, group_id=settings.group)) as group,
    ):
        partitions = partitions_of(group, settings.posts_topic)
        if not partitions:
            return 0
        starts, ends = group.beginning_offsets(partitions), group.end_offsets(partitions)
        return sum(max(0, ends[p] - max(group.committed(p) or 0, starts[p])) for p in partitions)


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
