"""Reads back what the verdicts, reviews and banks topics hold."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from feedsift.common.terminal import warn
from feedsift.records.bank_entry import Entry
from feedsift.records.decision import Decision
from feedsift.records.verdict import Outcome, parse_outcome
from feedsift.settings import Settings

from .reading import read_topic
from .topics import ensure_topics


def read_outcomes(settings: Settings) -> Iterator[Outcome]:
    for record in read_topic(settings, settings.verdicts_topic):
        if outcome := _parsed(record, parse_outcome, "verdict"):
            yield outcome


def read_decisions(settings: Settings) -> dict[bytes, Decision]:
    """The last decision on each post that has not been deleted."""
    decisions: dict[bytes, Decision] = {}
    for record in read_topic(settings, settings.reviews_topic):
        if record.value is None:
            decisions.pop(record.key, None)
        elif decision := _parsed(record, Decision.parse, "decision"):
            # A record that Kafka took late can follow a later one.
            held = decisions.get(record.key, decision)
            decisions[record.key] = decision if decision.changed_at >= held.changed_at else held
    return decisions


def read_entries(settings: Settings) -> dict[bytes, dict[str, Any]]:
    """Every bank's entries as people read them, without pictures and vectors."""
    ensure_topics(settings, settings.banks_topic)
    entries: dict[bytes, dict[str, Any]] = {}
    for record in read_topic(settings, settings.banks_topic):
        if record.value is None:
            entries.pop(record.key, None)
        elif entry := _parsed(record, Entry.model_validate_json, "bank's entry"):
            shown = entry.model_dump(include={"bank", "id", "claim", "title", "rating", "url"})
            entries[record.key] = shown | {
                "has_picture": entry.picture is not None,
                "is_a_post": entry.is_a_post,
            }
    return entries


def _parsed[Parsed](record: Any, parse: Callable[[bytes], Parsed], kind: str) -> Parsed | None:
    try:
        return parse(record.value or b"")
    except ValidationError:
        warn(f"{record.topic}[{record.partition}] offset {record.offset} is not a {kind}")
        return None
