"""Owns the Kafka consumer, which is not thread-safe: polls, pauses and commits in one thread."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from kafka import KafkaConsumer

from feedsift.common.health import Health
from feedsift.common.logs import log
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.kafka.connection import open_admin
from feedsift.kafka.reading import open_consumer
from feedsift.kafka.sending import TooLarge
from feedsift.kafka.topics import ensure_topics
from feedsift.settings import Settings
from feedsift.worker.size_limits import SizeLimits

from .commits import AtLeastOnce, Committer, ExactlyOnce
from .in_flight import InFlight, Started
from .lag import LagReporter
from .positions import Positions
from .session import Session

Deliver = Callable[[list[Started]], object]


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
        size_limits: SizeLimits,
    ) -> None:
        self._settings = settings
        self._in_flight = in_flight
        self.health = health
        self._size_limits = size_limits
        self._lag = LagReporter(settings)
        self.draining = threading.Event()
        self.stopping = threading.Event()

    def run(self, deliver: Deliver) -> None:
        """Returns when `draining` is set and nothing is in flight, or when `stopping` is set."""
        if self._settings.health_port is not None:
            threading.Thread(target=self._lag.run, args=[self.stopping], daemon=True).start()
        while not self.draining.is_set():
            self.health.heartbeat()
            try:
                self._join_and_consume(deliver)
            except Unavailable as error:
                log.warning("waiting for a service", reason=str(error))
            except TooLarge as error:
                log.warning("a transaction failed; reading its records again", reason=str(error))
                self._size_limits.note_refusal(error.message)
            except FeedsiftError:
                raise
            except Exception as error:
                # kafka-python lets errors of any type out, for example on an empty assignment.
                log.error("the consumer failed; joining again", reason=repr(error))
            self.health.in_group = False
            self.draining.wait(1)

    def _join_and_consume(self, deliver: Deliver) -> None:
        settings = self._settings
        ensure_topics(settings, settings.posts_topic, settings.verdicts_topic, settings.dead_topic)
        with (
            open_admin(settings) as admin,
            closing(ExactlyOnce(settings) if settings.exactly_once else AtLeastOnce()) as committer,
            closing(self._open_consumer()) as consumer,
        ):
            positions = Positions(settings, consumer, admin)
            session = Session(settings, consumer, positions, self._in_flight)
            self._consume(session, committer, deliver)

    def _open_consumer(self) -> KafkaConsumer:
        session_ms = int(self._settings.session_seconds * 1000)
        return open_consumer(
            self._settings,
            group_id=self._settings.group,
            # `Positions` decides where to go on, so that no record is skipped in silence.
            auto_offset_reset="none",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=1000,
            # Polling never waits for work, so the group need not wait long for a member.
            max_poll_interval_ms=2 * session_ms,
            fetch_max_wait_ms=int(self._settings.kafka_fetch_wait_seconds * 1000),
        )

    def _consume(self, session: Session, committer: Committer, deliver: Deliver) -> None:
        committed_at = 0.0
        while not self._done():
            self.health.heartbeat()
            self.health.in_group = session.is_member() and not self.draining.is_set()
            if started := session.poll(take_more=not self.draining.is_set()):
                deliver(started)
            if time.monotonic() - committed_at > committer.every_seconds:
                self._lag.finished = session.commit(committer)
                committed_at = time.monotonic()
        session.commit(committer)

    def _done(self) -> bool:
        return self.stopping.is_set() or (self.draining.is_set() and self._in_flight.is_empty())
