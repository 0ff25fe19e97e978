"""`feedsift dead-letters`: lists the letters that wait, and replays or discards them."""

import base64
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from pydantic import ValidationError

from feedsift.common.terminal import say, warn
from feedsift.errors import BadPost
from feedsift.kafka.connection import translate_errors
from feedsift.kafka.history import read_outcomes
from feedsift.kafka.posts import PostDecoder
from feedsift.kafka.reading import open_consumer, read_topic
from feedsift.records.post import parse_id
from feedsift.records.verdict import Revision
from feedsift.settings import Settings
from feedsift.worker.dead_letters import HEADER, Origin
from feedsift.worker.records import Record

from .resending import open_resender

_BATCH = 500


def list_letters(settings: Settings, *, replayed_too: bool) -> Iterator[dict[str, Any]]:
    group = None if replayed_too else handled_group(settings)
    for record, origin in _letters(settings, group):
        yield (
            origin.model_dump()
            | _as_text_or_base64("key", record.key)
            | _as_text_or_base64("value", record.value)
        )


def replay_letters(settings: Settings) -> None:
    """A letter that is still bad comes back as a new letter, which this run does not read."""
    id_of = partial(id_in, PostDecoder(settings))
    ids = {id_of(record) for record, _ in _letters(settings, handled_group(settings))} - {None}
    # Redis would refuse an overtaken letter too, but not if it has lost its data.
    newest: dict[str | None, Revision] = {}
    for outcome in read_outcomes(settings) if ids else ():
        if outcome.id in ids:
            newest[outcome.id] = max(outcome.revision, newest.get(outcome.id, outcome.revision))
    oldest_ms = 1000 * (time.time() - settings.ttl_seconds)
    batch, offsets, sent = [], {}, 0
    with open_resender(settings) as resend:
        for record, origin in _letters(settings, handled_group(settings)):
            offsets[TopicPartition(record.topic, record.partition)] = record.offset + 1
            where = f"{origin.topic}[{origin.partition}] offset {origin.offset}"
            if origin.truncated:
                warn(f"{where}: skipped, because only its start was kept")
            elif newest.get(id_of(record), origin.revision) > origin.revision:
                warn(f"{where}: skipped, because the post was edited or deleted since")
            elif origin.revision.timestamp_ms < oldest_ms:
                warn(f"{where}: skipped, because it is too old to know if it was deleted since")
            else:
                place = origin.topic, origin.partition, origin.offset, origin.revision
                batch.append(Record(*place, record.key, record.value))
                sent += 1
            if len(batch) == _BATCH:
                resend(batch)
                batch = []
        resend(batch)
    mark_as_handled(settings, offsets)
    say(f"Replayed {sent:,} dead letters.")


def discard_letters(settings: Settings) -> None:
    """They stay on the topic, where `list --all` shows them."""
    offsets, count = {}, 0
    for record, _ in _letters(settings, handled_group(settings)):
        offsets[TopicPartition(record.topic, record.partition)] = record.offset + 1
        count += 1
    mark_as_handled(settings, offsets)
    say(f"Discarded {count:,} dead letters.")


def has_waiting_letters(settings: Settings) -> bool:
    return next(_letters(settings, handled_group(settings)), None) is not None


def mark_as_handled(settings: Settings, offsets: dict[TopicPartition, int]) -> None:
    commits = {partition: OffsetAndMetadata(o, "", -1) for partition, o in offsets.items()}
    with (
        translate_errors(settings),
        closing(open_consumer(settings, group_id=handled_group(settings))) as consumer,
    ):
        consumer.commit(commits, timeout_ms=int(settings.connect_seconds * 1000))


def handled_group(settings: Settings) -> str:
    return f"{settings.group}-replayed"


def _letters(settings: Settings, group: str | None) -> Iterator[tuple[Any, Origin]]:
    for record in read_topic(settings, settings.dead_topic, group):
        try:
            yield record, Origin.model_validate_json(dict(record.headers).get(HEADER) or b"")
        except ValidationError:
            warn(f"{record.topic} offset {record.offset} is not a dead letter that feedsift wrote")


def id_in(posts: PostDecoder, record: Any) -> str | None:
    """Most letters are no valid post, so this also looks at the bare field and at the key."""
    with suppress(BadPost):
        return parse_id(posts.mapping.apply(posts.record(record.value or b"")).get("id"))
    return posts.id_in_key(record.key)


def _as_text_or_base64(name: str, raw: bytes | None) -> dict[str, str | None]:
    try:
        return {name: None if raw is None else raw.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(raw or b"").decode()}
