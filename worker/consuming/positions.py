"""Where the consumer reads in each partition, when Kafka no longer has what it expects."""

from collections.abc import Collection, Mapping

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition

from feedsift.common.logs import log
from feedsift.errors import Unavailable
from feedsift.kafka.reading import is_of_another_topic
from feedsift.kafka.topics import topic_id
from feedsift.settings import Settings
from feedsift.worker import metrics


class Positions:
    """Belongs to one consumer, and to the posts topic as it was when that consumer began.

    A topic that is deleted and created again has a new id, and starts at offset 0. Offsets of the
    old one would skip the new one's posts, so each commit carries the id that it was made for.
    """

    def __init__(
        self, settings: Settings, consumer: KafkaConsumer, admin: KafkaAdminClient
    ) -> None:
        self._settings = settings
        self._consumer = consumer
        self._admin = admin
        self._topic_id = self._current_topic_id()

    def check_topic(self) -> None:
        """Raises `Unavailable` if the topic was deleted. The consumer must then be replaced."""
        if self._current_topic_id() != self._topic_id:
            raise Unavailable(
                f"the topic `{self._settings.posts_topic}` was deleted and created again. "
                "Reading the new one from its start."
            )

    def to_commit(self, offsets: Mapping[int, int]) -> dict[TopicPartition, OffsetAndMetadata]:
        topic = self._settings.posts_topic
        return {
            TopicPartition(topic, number): OffsetAndMetadata(offset, self._topic_id, -1)
            for number, offset in offsets.items()
        }

    def start_unread_partitions(self) -> list[TopicPartition]:
        """Moves to the start of each assigned partition that has no commit for this topic.

        Returns those. Records that were already polled from them must be dropped.
        """
        unread = []
        for partition in self._consumer.assignment():
            commit = self._consumer.committed(partition, metadata=True, timeout_ms=self._timeout_ms)
            if commit is None or is_of_another_topic(commit, self._topic_id):
                unread.append(partition)
        for partition, start in self._starts(unread).items():
            self._consumer.seek(partition, start)
        return unread

    def recover_from_missing(self, positions: Mapping[TopicPartition, int]) -> None:
        """Goes on at the oldest record, where the broker has none at the consumer's position."""
        self.check_topic()
        for partition, start in self._starts(positions).items():
            if (skipped := start - positions[partition]) > 0:
                metrics.SKIPPED.inc(skipped)
                log.error(
                    "Kafka deleted records before they were read. Keep the topic for longer",
                    partition=partition.partition,
                    skipped=skipped,
                )
            else:
                self._report_truncation(partition)
            self._consumer.seek(partition, start)

    def recover_from_truncation(
        self, ends: Mapping[TopicPartition, OffsetAndMetadata | None]
    ) -> None:
        """Goes back to where a new leader's log ends, or to the start if that is not known."""
        self.check_topic()
        for partition, start in self._starts(ends).items():
            self._report_truncation(partition)
            end = ends[partition]
            self._consumer.seek(partition, end.offset if end else start)

    @property
    def _timeout_ms(self) -> int:
        return int(self._settings.connect_seconds * 1000)

    def _starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(self._consumer.beginning_offsets([*partitions])) if partitions else {}

    def _current_topic_id(self) -> str:
        """Empty for a broker that gives its topics no ids."""
        current = topic_id(self._admin, self._settings.posts_topic)
        if current is None:
            raise Unavailable(f"the topic `{self._settings.posts_topic}` was deleted")
        return current

    def _report_truncation(self, partition: TopicPartition) -> None:
        log.error(
            "Kafka lost the end of a partition; reading it again", partition=partition.partition
        )
