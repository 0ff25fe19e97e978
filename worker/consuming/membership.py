"""Follows the worker's place in its consumer group."""

import time
from collections.abc import Collection

from kafka import ConsumerRebalanceListener, TopicPartition

from feedsift.common.logs import log

from .in_flight import InFlight


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Hears of rebalances on kafka-python's I/O thread, and so must not commit."""

    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self.joining_since: float | None = time.monotonic()
        self.assignments = 0
        self.committed: dict[int, int] = {}
        in_flight.keep_only(set())

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.joining_since = self.joining_since or time.monotonic()

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.on_partitions_revoked(lost)
        self._in_flight.keep_only(set())

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        partitions = {partition.partition for partition in assigned}
        self._in_flight.keep_only(partitions)
        self.committed = {}
        self.assignments += 1
        self.joining_since = None
        log.info("assigned", partitions=sorted(partitions))
