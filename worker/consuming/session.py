"""One consumer's time in the group: its polls and its commits."""

import time
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka import errors as kafka_errors

from feedsift.common.logs import log
from feedsift.errors import Unavailable
from feedsift.settings import Settings

from .commits import Committer
from .in_flight import InFlight, Started
from .membership import Membership
from .positions import Positions

_POLL_MS = 250
_BRIEF_POLL_MS = 20
# kafka-python can lose an assignment that arrives between two polls, so a join gets long ones.
_JOINING_POLL_MS = 2000
_MAX_POLL_RECORDS = 128
# A fetch costs as much CPU time as several records. A worker that keeps up would make one for each.
_MIN_POLL_INTERVAL_SECONDS = 0.01
_IDLE_TOPIC_CHECK_SECONDS = 2


class Session:
    """If any method raises, close the consumer and start another session."""

    def __init__(
        self, settings: Settings, consumer: KafkaConsumer, positions: Positions, in_flight: InFlight
    ) -> None:
        self._settings = settings
        self._consumer = consumer
        self._positions = positions
        self._in_flight = in_flight
        self._membership = Membership(in_flight)
        # The assignment whose commits have been checked against the topic's id.
        self._checked_assignment = 0
        self._finished: dict[int, int] = {}
        self._topic_checked_at = time.monotonic()
        self._next_poll_at = 0.0
        consumer.partitions_for_topic(settings.posts_topic)
        consumer.subscribe([settings.posts_topic], listener=self._membership)

    def is_member(self) -> bool:
        since = self._membership.joining_since
        if since and time.monotonic() - since > 3 * self._settings.session_seconds:
            raise Unavailable("Kafka gave this worker no assignment; joining again")
        return since is None

    def poll(self, *, take_more: bool) -> list[Started]:
        """Starts as many records as there is room for. With no room, it only stays in the group."""
        consumer, idle_seconds = self._consumer, self._settings.kafka_idle_seconds
        if (pause := self._next_poll_at - time.monotonic()) > 0:
            time.sleep(pause)
        joining = bool(self._membership.joining_since)
        room = self._in_flight.wait_for_room(0 if joining else _POLL_MS / 1000) * take_more
        if room:
            consumer.resume(*consumer.paused())
        else:
            consumer.pause(*consumer.assignment())
        timeout_ms = _POLL_MS if room and not idle_seconds else _BRIEF_POLL_MS
        # A partition that this very poll is assigned is not paused yet, and may give one record.
        max_records = min(max(room, 1), _MAX_POLL_RECORDS)
        polled = self._poll(_JOINING_POLL_MS if joining else timeout_ms, max_records)
        if not polled and not self._membership.joining_since:
            time.sleep(idle_seconds)
        started = [self._in_flight.start(record) for some in polled.values() for record in some]
        if 0 < len(started) < max_records:
            self._next_poll_at = time.monotonic() + _MIN_POLL_INTERVAL_SECONDS
        return started

    def commit(self, committer: Committer) -> dict[int, int]:
        """Commits what is finished, and returns each partition's offset before which all is."""
        if not self._note_positions():
            return self._finished
        offsets = self._in_flight.committable()
        is_due = not offsets.items() <= self._membership.committed.items()
        is_unchecked = time.monotonic() - self._topic_checked_at > _IDLE_TOPIC_CHECK_SECONDS
        if (is_due or is_unchecked) and self._check_topic() and is_due:
            offsets, messages = self._in_flight.take_finished()
            if committer.commit(self._consumer, self._positions.to_commit(offsets), messages):
                self._membership.committed = offsets
        self._finished = offsets
        return offsets

    def _poll(self, timeout_ms: int, max_records: int) -> dict[TopicPartition, list[Any]]:
        polled: dict[TopicPartition, list[Any]] = {}
        has_no_position = False
        try:
            polled = self._consumer.poll(timeout_ms, max_records=max_records)
        except kafka_errors.NoOffsetForPartitionError:
            has_no_position = True
        except kafka_errors.OffsetOutOfRangeError as error:
            # An unchecked position may be one of a deleted topic. If it is not, this comes again.
            if self._checked_assignment == self._membership.assignments:
                self._positions.recover_from_missing(error.args[0])
        except kafka_errors.LogTruncationError as error:
            self._positions.recover_from_truncation(error.divergent_offsets)
        assignment = self._membership.assignments
        if has_no_position or assignment != self._checked_assignment:
            for partition in self._positions.start_unread_partitions():
                polled.pop(partition, None)
            self._checked_assignment = assignment
        return polled

    def _note_positions(self) -> bool:
        """Lets commits pass offsets that hold no post, such as those of aborted transactions.

        Returns False during a rebalance, when nothing can be committed.
        """
        if not self._is_settled():
            return False
        try:
            assigned = self._consumer.assignment()
            positions = {p.partition: self._consumer.position(p, timeout_ms=0) for p in assigned}
        except (kafka_errors.IllegalStateError, kafka_errors.NoOffsetForPartitionError, KeyError):
            # A rebalance began on kafka-python's own thread.
            return False
        except kafka_errors.LogTruncationError as error:
            self._positions.recover_from_truncation(error.divergent_offsets)
            return False
        if self._is_settled():
            self._in_flight.pass_to({n: p for n, p in positions.items() if p is not None})
        return self._is_settled()

    def _is_settled(self) -> bool:
        membership = self._membership
        return not membership.joining_since and membership.assignments == self._checked_assignment

    def _check_topic(self) -> bool:
        """False while Kafka does not answer."""
        try:
            self._positions.check_topic()
        except kafka_errors.KafkaError as error:
            log.warning("a commit failed and will be tried again", reason=str(error))
            return False
        finally:
            self._topic_checked_at = time.monotonic()
        return True
