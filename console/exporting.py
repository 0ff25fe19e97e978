"""`feedsift decisions`: what moderators decided, from the reviews topic."""

from collections.abc import Iterator
from typing import Any

from feedsift.kafka.history import read_decisions
from feedsift.records.labels import SIX_WAY
from feedsift.settings import Settings


def training_rows(settings: Settings) -> Iterator[dict[str, Any]]:
    for decision in read_decisions(settings).values():
        if decision.decision != "undo" and decision.post:
            labels = {
                "6_way_label": SIX_WAY.index(decision.label),
                "2_way_label": int(decision.label == "true"),
            }
            yield {"id": decision.id, **decision.post.model_dump(), **labels}


def history_rows(settings: Settings) -> Iterator[dict[str, Any]]:
    """Every step of every post, the oldest first."""
    steps = [(step, d.id) for d in read_decisions(settings).values() for step in d.steps]
    for step, post_id in sorted(steps, key=lambda pair: pair[0].at):
        yield {"id": post_id, **step.model_dump(mode="json", exclude={"request_id"})}
