"""Owns the Kafka consumer, which is not thread-safe: polls, pauses and commits in one thread."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from feedsift.broker import ensure_topics, open_consumer, reaching_kafka
from feedsift.errors import Unavailable
from feedsift.logs import log
from feedsift.settings import Settings

from .in_flight import InFlight, Record

_COMMIT_EVERY_SECONDS = 0.5
_POLL_MS = 250
# kafka-python can lose an assignment that arrives between two polls, so a join gets long ones.
_JOINING_POLL_MS = 2000
_MAX_POLL_RECORDS = 128


class Intake:
    """Hands records to `deliver` while there is room, and commits those that are finished.

    A commit that fails is only tried again: the worst it can cause is a duplicate. A consumer
    that fails, or never gets its assignment, is replaced by one that starts at the commits.
    """

    def __init__(
        self, settings: Settings, in_flight: InFlight, deliver: Callable[[list[Record]], object]
    ) -> None:
        self._settings = settings
        self._in_flight = in_flight
        self._deliver = deliver
        self.draining = threading.Event()
        self.stopping = threading.Event()

    def run(self) -> None:
        """Returns when `draining` is set and nothing is in flight, or when `stopping` is set."""
        while not self.draining.is_set():
            try:
                self._consume()
            except Unavailable as error:
                log.warning("waiting for a service", reason=str(error))
                self.draining.wait(1)

    def _consume(self) -> None:
        settings = self._settings
        ensure_topics(settings, settings.posts_topic, settings.verdicts_topic, settings.dead_topic)
        session_ms = int(settings.session_seconds * 1000)
        with (
            reaching_kafka(settings),
            closing(
                open_consumer(
                    settings,
                    group_id=settings.group,
                    session_timeout_ms=session_ms,
                    heartbeat_interval_ms=1000,
                    # Polling never waits for work, so the group need not wait long for a member.
                    max_poll_interval_ms=2 * session_ms,
                    fetch_max_wait_ms=_POLL_MS,
                )
            ) as consumer,
        ):
            membership = _Membership(self._in_flight)
            consumer.partitions_for_topic(settings.posts_topic)
            consumer.subscribe([settings.posts_topic], listener=membership)
            committed_at = 0.0
            while not self._done():
                if membership.joining_for() > 3 * settings.session_seconds:
                    raise Unavailable("Kafka gave this worker no assignment; joining again")
                self._poll(consumer, joining=membership.joining_for() > 0)
                if time.monotonic() - committed_at > _COMMIT_EVERY_SECONDS:
                    self._commit(consumer, membership)
                    committed_at = time.monotonic()
            self._commit(consumer, membership)

    def _done(self) -> bool:
        return self.stopping.is_set() or (self.draining.is_set() and not self._in_flight.count)

    def _poll(self, consumer: KafkaConsumer, *, joining: bool) -> None:
        room = self._in_flight.wait_for_room(0 if joining else _POLL_MS / 1000)
        if self.draining.is_set():
            room = 0
        if room:
            consumer.resume(*consumer.paused())
        else:
            consumer.pause(*consumer.assignment())
        timeout_ms = _JOINING_POLL_MS if joining else _POLL_MS if room else 20
        # A partition that this very poll is assigned is not paused yet, and may give one record.
        polled = consumer.poll(timeout_ms, max_records=min(max(room, 1), _MAX_POLL_RECORDS))
        if polled:
            self._deliver([self._in_flight.start(m) for some in polled.values() for m in some])

    def _commit(self, consumer: KafkaConsumer, membership: "_Membership") -> None:
        offsets = self._in_flight.committable()
        if membership.joining_for() or offsets.items() <= membership.committed.items():
            return
        topic = self._settings.posts_topic
        try:
            consumer.commit(
                {
                    TopicPartition(topic, p): OffsetAndMetadata(o, "", -1)
                    for p, o in offsets.items()
                },
                timeout_ms=2000,
            )
            membership.committed = offsets
        except KafkaError as error:
            log.warning("a commit failed and will be tried again", reason=str(error))


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Called on kafka-python's I/O thread, where a commit would raise."""

    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self._joining_since: float | None = time.monotonic()
        self.committed: dict[int, int] = {}
        in_flight.keep_only(set())

    def joining_for(self) -> float:
        since = self._joining_since
        return 0 if since is None else max(time.monotonic() - since, 1e-9)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._joining_since = self._joining_since or time.monotonic()

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.on_partitions_revoked(lost)
        self._in_flight.keep_only(set())

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        partitions = {partition.partition for partition in assigned}
        self._in_flight.keep_only(partitions)
        self.committed = {}
        self._joining_since = None
        log.info("assigned", partitions=sorted(partitions))
