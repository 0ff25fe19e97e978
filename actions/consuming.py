"""Reads the verdicts topic, and commits a record only once its events are stored."""

import threading
import time
from contextlib import closing
from functools import partial
from typing import Any

from kafka import OffsetAndMetadata
from pydantic import ValidationError

from feedsift.common.health import Health
from feedsift.common.logs import log
from feedsift.errors import Unavailable
from feedsift.kafka.connection import translate_errors
from feedsift.kafka.reading import open_consumer, partitions_of
from feedsift.kafka.topics import ensure_topics
from feedsift.records.verdict import parse_outcome
from feedsift.settings import Settings

from . import metrics
from .routing import Arrival, Router


def consume(
    settings: Settings, router: Router, health: Health, stopping: threading.Event, *, dry_run: bool
) -> None:
    """Blocks until `stopping` is set, and waits out any outage."""
    while not stopping.is_set():
        health.heartbeat()
        try:
            ensure_topics(settings, settings.verdicts_topic)
            router.register()
            with translate_errors(settings), closing(_open(settings, dry_run)) as consumer:
                log.info("ready")
                while not stopping.is_set():
                    health.heartbeat()
                    _take_batch(consumer, router, settings, dry_run)
                    health.in_group = True
        except Unavailable as error:
            log.warning("waiting for a service", reason=str(error))
        except Exception as error:
            # kafka-python lets errors of any type out.
            log.error("the consumer failed; joining again", reason=repr(error))
        health.in_group = False
        stopping.wait(1)


def _open(settings: Settings, dry_run: bool) -> Any:
    group = None if dry_run else f"{settings.group}.act"
    session_ms = int(settings.session_seconds * 1000)
    open_member = partial(
        open_consumer,
        settings,
        group_id=group,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=session_ms // 5,
    )
    if dry_run:
        consumer = open_member()
        consumer.assign(partitions := partitions_of(consumer, settings.verdicts_topic))
        for partition, end in consumer.end_offsets(partitions).items():
            consumer.seek(partition, end)
        return consumer
    # A new group starts from now. Committing that at once means that no crash can skip a verdict.
    with closing(open_member()) as first:
        partitions = partitions_of(first, settings.verdicts_topic)
        if all(first.committed(p, timeout_ms=_timeout_ms(settings)) is None for p in partitions):
            ends = first.end_offsets(partitions).items()
            first.commit(
                {p: OffsetAndMetadata(end, "", -1) for p, end in ends}, _timeout_ms(settings)
            )
    consumer = open_member()
    consumer.subscribe([settings.verdicts_topic])
    return consumer


def _take_batch(consumer: Any, router: Router, settings: Settings, dry_run: bool) -> None:
    polled = consumer.poll(250, 1000)
    arrivals: list[Arrival] = []
    for record in (record for some in polled.values() for record in some):
        try:
            arrivals.append((parse_outcome(record.value or b""), record.timestamp / 1000))
        except ValidationError:
            log.warning(
                "a record is not a verdict", partition=record.partition, offset=record.offset
            )
    router.route(arrivals)
    if polled and not dry_run:
        done = {p: OffsetAndMetadata(some[-1].offset + 1, "", -1) for p, some in polled.items()}
        consumer.commit(done, _timeout_ms(settings))
    metrics.READ.inc(len(arrivals))
    if settings.kafka_idle_seconds and not polled:
        time.sleep(settings.kafka_idle_seconds)


def _timeout_ms(settings: Settings) -> int:
    return int(settings.connect_seconds * 1000)
