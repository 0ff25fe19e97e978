"""The two ways to commit: offsets alone, or offsets and messages in one transaction."""

import uuid
from typing import Protocol

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from feedsift.broker import Message, close_producer, open_producer, send_all
from feedsift.logs import log
from feedsift.settings import Settings

Offsets = dict[TopicPartition, OffsetAndMetadata]


class Committer(Protocol):
    every_seconds: float

    def commit(self, consumer: KafkaConsumer, offsets: Offsets, messages: list[Message]) -> bool:
        """False means try again later. After an exception the consumer must be replaced."""

    def close(self) -> None: ...


class AtLeastOnce:
    """The messages were sent already. A failed commit causes duplicates at worst."""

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
    """Kafka refuses the offsets of a worker that has lost its partitions, and so its messages."""

    every_seconds = 0.1
    # The same for every producer of this process: starting one settles the last one's transaction.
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
