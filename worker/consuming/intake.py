"""Owns the Kafka consumer, which is not thread-safe: polls, pauses and commits in one thread."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from feedsift.common.logs import log
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.kafka.connection import translate_errors
from feedsift.kafka.reading import open_consumer
from feedsift.kafka.topics import ensure_topics
from feedsift.settings import Settings
from feedsift.worker import metrics
from feedsift.worker.health import Health
from feedsift.worker.records import Record

from .commits import AtLeastOnce, Committer, ExactlyOnce
from .in_flight import InFlight
from .membership import Membership
from .offsets import OffsetTracker

_POLL_MS = 250
_BRIEF_POLL_MS = 20
# kafka-python can lose an assignment that arrives between two polls, so a join gets long ones.
_JOINING_POLL_MS = 2000
_MAX_POLL_RECORDS = 128

Started = list[tuple[Record, OffsetTracker]]


class Intake:
    """Hands records to `deliver` while there is room, and commits those that are finished.

    A consumer that fails, or never gets its assignment, is replaced by one that starts at the
    last commits.
    """

    def __init__(
        self,
        settings: Settings,
        in_flight: InFlight,
        health: Health,
        deliver: Callable[[Started], object],
    ) -> None:
        self._settings = settings
        self._in_flight = in_flight
        self._health = health
        self._deliver = deliver
        self.draining = threading.Event()
        self.stopping = threading.Event()

    def run(self) -> None:
        """Returns when `draining` is set and nothing is in flight, or when `stopping` is set."""
        settings = self._settings
        while not self.draining.is_set():
            self._health.heartbeat()
            try:
                ensure_topics(
                    settings, settings.posts_topic, settings.verdicts_topic, settings.dead_topic
                )
                with (
                    translate_errors(settings),
                    closing(
                        ExactlyOnce(settings) if settings.exactly_once else AtLeastOnce()
                    ) as committer,
                    closing(self._open_consumer()) as consumer,
                ):
                    self._consume(consumer, committer)
            except Unavailable as error:
                log.warning("waiting for a service", reason=str(error))
            except FeedsiftError:
                raise
            except Exception as error:
                # kafka-python lets errors of any type out, for example on an empty assignment.
                log.error("the consumer failed; joining again", reason=repr(error))
            self._health.in_group = False
            self.draining.wait(1)

    def _open_consumer(self) -> KafkaConsumer:
        session_ms = int(self._settings.session_seconds * 1000)
        return open_consumer(
            self._settings,
            group_id=self._settings.group,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=1000,
            # Polling never waits for work, so the group need not wait long for a member.
            max_poll_interval_ms=2 * session_ms,
            fetch_max_wait_ms=int(self._settings.kafka_fetch_wait_seconds * 1000),
        )

    def _consume(self, consumer: KafkaConsumer, committer: Committer) -> None:
        membership = Membership(self._in_flight)
        consumer.partitions_for_topic(self._settings.posts_topic)
        consumer.subscribe([self._settings.posts_topic], listener=membership)
        committed_at = 0.0
        while not self._done():
            self._health.heartbeat()
            since = membership.joining_since
            self._health.in_group = since is None and not self.draining.is_set()
            if since and time.monotonic() - since > 3 * self._settings.session_seconds:
                raise Unavailable("Kafka gave this worker no assignment; joining again")
            self._poll(consumer, membership)
            if time.monotonic() - committed_at > committer.every_seconds:
                self._commit(consumer, committer, membership)
                committed_at = time.monotonic()
        self._commit(consumer, committer, membership)

    def _done(self) -> bool:
        return self.stopping.is_set() or (self.draining.is_set() and not self._in_flight.count)

    def _poll(self, consumer: KafkaConsumer, membership: Membership) -> None:
        joining, idle_seconds = bool(membership.joining_since), self._settings.kafka_idle_seconds
        room = self._in_flight.wait_for_room(0 if joining else _POLL_MS / 1000)
        if self.draining.is_set():
            room = 0
        if room:
            consumer.resume(*consumer.paused())
        else:
            consumer.pause(*consumer.assignment())
        timeout_ms = _POLL_MS if room and not idle_seconds else _BRIEF_POLL_MS
        if joining:
            timeout_ms = _JOINING_POLL_MS
        # A partition that this very poll is assigned is not paused yet, and may give one record.
        polled = consumer.poll(timeout_ms, max_records=min(max(room, 1), _MAX_POLL_RECORDS))
        if polled:
            self._deliver([self._in_flight.start(r) for some in polled.values() for r in some])
        elif not membership.joining_since:
            time.sleep(idle_seconds)

    def _commit(
        self, consumer: KafkaConsumer, committer: Committer, membership: Membership
    ) -> None:
        if membership.joining_since:
            return
        offsets, messages = self._in_flight.take_finished()
        topic = self._settings.posts_topic
        if messages or not offsets.items() <= membership.committed.items():
            wanted = {
                TopicPartition(topic, p): OffsetAndMetadata(o, "", -1) for p, o in offsets.items()
            }
            if committer.commit(consumer, wanted, messages):
                membership.committed = offsets
        _report_lag(consumer, offsets)


def _report_lag(consumer: KafkaConsumer, finished: dict[int, int]) -> None:
    metrics.LAG.clear()
    for partition in consumer.assignment():
        end = consumer.highwater(partition) or 0
        lag = end - finished.get(partition.partition, end)
        metrics.LAG.labels(partition.partition).set(max(0, lag))
