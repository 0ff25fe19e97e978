"""Lists the deliveries that were given up, and has them sent again."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from feedsift.cache.store import VerdictStore
from feedsift.errors import FeedsiftError
from feedsift.settings import Settings

from .events import Case
from .outbox import Outbox
from .routing import outbox_of
from .targets import configured_targets


def list_failures(settings: Settings, only: str | None) -> Iterator[dict[str, Any]]:
    for name, outbox in _outboxes(settings, only):
        for post_id, case in outbox.failures():
            event = case.events[0].model_dump(include={"key", "type", "attempts"})
            yield {"target": name, "id": post_id, **event, "reason": case.failure}


def retry_failures(settings: Settings, only: str | None) -> int:
    def again(case: Case) -> Case:
        events = tuple(event.model_copy(update={"at": time.time()}) for event in case.events)
        return case.model_copy(update={"failure": None, "events": events})

    count = 0
    for _, outbox in _outboxes(settings, only):
        for post_id, _ in outbox.failures():
            outbox.change(post_id, again)
            count += 1
        outbox.resume()
    return count


def _outboxes(settings: Settings, only: str | None) -> Iterator[tuple[str, Outbox]]:
    targets = [target for target in configured_targets(settings) if only in (None, target.name)]
    if not targets:
        raise FeedsiftError(f"there is no target `{only}`")
    with closing(VerdictStore(settings)) as store:
        for target in targets:
            yield target.name, outbox_of(store, target)
