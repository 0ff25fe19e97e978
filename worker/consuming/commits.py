"""The two ways to commit: offsets alone, or offsets and messages in one transaction."""

import uuid
from typing import Protocol

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from feedsift.common.logs import log
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import close_producer, open_producer, send_all
from feedsift.settings import Settings

Offsets = dict[TopicPartition, OffsetAndMetadata]


class Committer(Protocol):
    every_seconds: float

    def commit(self, consumer: KafkaConsumer, offsets: Offsets, messages: list[Message]) -> bool:
        """Returns False to be tried again later. If it raises, replace the consumer."""

    def close(self) -> None: ...


class AtLeastOnce:
    """Commits offsets whose messages were sent before. A failure causes only duplicates."""

    every_seconds = 0.5

    def commit(self, consumer: KafkaConsumer, offsets: Offsets, messages: list[Message]) -> bool:
        try:
            consumer.commit(offsets, timeout_ms=2000)
        except KafkaError as error:
            log.warning("a commit failed and will be tried again", reason=str(error))
            return False
        return True

    def close(self) -> None:
        """Holds nothing."""


class ExactlyOnce:
    """Sends messages and offsets in one transaction.

    Kafka refuses the offsets of a worker that has lost its partitions, and with them its messages.
    """

    every_seconds = 0.1
    # One id for the whole process, so that a new producer ends its predecessor's transaction.
    _ID = uuid.uuid4().hex

    def __init__(self, settings: Settings) -> None:
        self._producer = open_producer(
            settings,
            transactional_id=f"{settings.group}-{self._ID}",
            # A killed worker's open transaction holds readers back for this long.
            transaction_timeout_ms=int(settings.session_seconds * 1000),
        )
        try:
            self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def commit(self, consumer: KafkaConsumer, offsets: Offsets, messages: list[Message]) -> bool:
        self._producer.begin_transaction()
        send_all(self._producer, messages)
        self._producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        self._producer.commit_transaction()
        return True

    def close(self) -> None:
        close_producer(self._producer)
