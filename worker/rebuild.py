"""`feedsift worker --rebuild-cache`: fills Redis from the verdicts topic."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from pydantic import ValidationError

from feedsift.broker import read_topic
from feedsift.settings import Settings
from feedsift.store import VerdictStore
from feedsift.terminal import progress_bars, say, warn
from feedsift.verdicts import Deleted, Verdict, parse_outcome

_BATCH = 1000


def read_outcomes(settings: Settings) -> Iterator[tuple[Verdict | Deleted, bytes, float]]:
    """Each outcome on the topic, its JSON, and its age in seconds."""
    for record in read_topic(settings, settings.verdicts_topic):
        try:
            outcome = parse_outcome(record.value or b"")
        except ValidationError:
            warn(f"{record.topic}[{record.partition}] offset {record.offset} is not a verdict")
            continue
        yield outcome, record.value, time.time() - record.timestamp / 1000


def rebuild_cache(settings: Settings) -> None:
    """Safe beside running workers, and in any order: the higher revision wins."""
    read = 0
    with closing(VerdictStore(settings)) as store, progress_bars() as bars:
        store.ping()
        outcomes = iter(bars.track(read_outcomes(settings), description="Restoring"))
        while batch := list(islice(outcomes, _BATCH)):
            store.restore(batch)
            read += len(batch)
    say(f"Restored Redis from {read:,} records of `{settings.verdicts_topic}`.")
