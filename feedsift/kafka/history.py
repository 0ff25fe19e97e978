"""Reads back what the verdicts and reviews topics hold."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from feedsift.common.terminal import warn
from feedsift.records.decision import Decision
from feedsift.records.verdict import Outcome, parse_outcome
from feedsift.settings import Settings

from .reading import read_topic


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
            decisions[record.key] = decision
    return decisions


def _parsed[Parsed](record: Any, parse: Callable[[bytes], Parsed], kind: str) -> Parsed | None:
    try:
        return parse(record.value or b"")
    except ValidationError:
        warn(f"{record.topic}[{record.partition}] offset {record.offset} is not a {kind}")
        return None
