"""Takes erased posts' words out of the events that wait, for targets past and present."""

import time
from collections.abc import Collection, Iterable
from functools import partial
from itertools import batched

from feedsift.cache.store import VerdictStore
from feedsift.records.verdict import DeletionMarker, Verdict

from .events import Case, advance
from .outbox import Outbox


def erase_events(
    store: VerdictStore, ids: Collection[str], author: str | None, timestamp_ms: int
) -> None:
    """It needs no running `act`, and no target in the settings."""
    with store.connected() as client:
        names = [name.decode() for name in client.hkeys(store.keys.targets)]
    for name in names:
        # An event can outlive its verdict, and is then the only record of who wrote the post.
        waiting = Outbox(store, name).waiting() if author else ()
        theirs = {post_id for post_id, case in waiting if _is_by(author, case)}
        markers = [DeletionMarker.after(post_id, timestamp_ms) for post_id in {*ids, *theirs}]
        retract_waiting(store, name, markers)


def retract_waiting(store: VerdictStore, target: str, markers: Iterable[DeletionMarker]) -> None:
    """Replaces each post's waiting events by a retraction, in case the target is used again."""
    outbox = Outbox(store, target)
    retract = partial(advance, fits=False, target=target, takes=frozenset({"retractions"}))
    for some in batched(markers, 500, strict=False):
        for marker, case in zip(some, outbox.read([marker.id for marker in some]), strict=True):
            if case and case.events:
                outbox.change(marker.id, partial(retract, outcome=marker, now=time.time()))


def _is_by(author: str | None, case: Case) -> bool:
    outcomes = (event.outcome for event in case.events)
    return any(isinstance(one, Verdict) and one.post.author == author for one in outcomes)
