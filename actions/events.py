"""What one target has been told of one post, and what it is still to be told."""

from hashlib import blake2b
from typing import Literal

from pydantic import BaseModel

from feedsift.records.verdict import Outcome, Verdict
from feedsift.records.versioned import VersionedRecord

Order = tuple[int, int, int]


class Event(BaseModel):
    # The idempotency key. It is the same however often the verdict is read or the event is sent.
    key: str
    type: Literal["verdict.matched", "verdict.retracted"]
    outcome: Outcome
    # Bluesky's name for the version that matched, which a deletion marker does not have.
    cid: str | None = None
    at: float
    attempts: int = 0
    # Whether the target may have been told of this post before.
    is_repeat: bool = False


class Case(VersionedRecord):
    """Its events are sent one at a time, the first first."""

    order: Order = (-1, 0, 0)
    # The action, label and decider that the target has, or will have. None once that is retracted.
    standing: str | None = None
    cid: str | None = None
    has_matched: bool = False
    events: tuple[Event, ...] = ()
    # Why the only event was given up.
    failure: str | None = None


def order_of(outcome: Outcome) -> Order:
    return (*outcome.revision, outcome.sequence)


def advance(
    case: Case, outcome: Outcome, *, fits: bool, target: str, takes: frozenset[str], now: float
) -> Case:
    """The case after this outcome. One that is not newer than the last changes nothing."""
    if order_of(outcome) <= case.order:
        return case
    standing, cid, kind = None, case.cid, None
    if fits and isinstance(outcome, Verdict):
        standing, cid = f"{outcome.action} {outcome.label} {outcome.decided_by}", outcome.post.cid
        is_news = not case.standing or ("updates" in takes and standing != case.standing)
        kind = "verdict.matched" if is_news else None
    elif case.standing and "retractions" in takes:
        kind = "verdict.retracted"
    events, failure = case.events, case.failure
    is_erased = not isinstance(outcome, Verdict) and not outcome.removed
    # A failure that was sent again after a later event would arrive out of order. And a target
    # that cannot take a flag back is better off without one that no longer holds.
    if (failure and kind) or (not standing and "retractions" not in takes):
        events, failure = (), None
    elif is_erased and events:
        # They hold the post's words. One of them may have arrived, so a retraction replaces them.
        events, failure, kind = (), None, "verdict.retracted"
    if kind:
        key = blake2b(f"{target} {outcome.id} {order_of(outcome)}".encode(), digest_size=16)
        fields = {"key": key.hexdigest(), "type": kind, "outcome": outcome, "cid": cid, "at": now}
        events += (Event.model_validate(fields | {"is_repeat": case.has_matched}),)
    return Case(
        order=order_of(outcome),
        standing=standing,
        cid=cid,
        has_matched=case.has_matched or bool(standing),
        events=events,
        failure=failure,
    )
