"""Takes moderators' decisions. Redis alone says whether one was made; Kafka gets it afterwards."""

from feedsift.cache.activity import announce
from feedsift.cache.decisions import read_decision, replace_decision
from feedsift.cache.store import VerdictStore
from feedsift.errors import FeedsiftError
from feedsift.records.decision import Decision, Step, after_step, with_decision
from feedsift.records.labels import SIX_WAY
from feedsift.records.verdict import Revision, Verdict, parse_verdict

# With notes, that keeps a post's record well under Kafka's usual limit.
_MOST_STEPS = 200
_VERBS = {"confirm": "confirmed it as", "dismiss": "dismissed it as", "relabel": "labelled it"}


class Conflict(FeedsiftError):
    """The post is not as the moderator saw it. Nothing was stored."""


def decide(
    store: VerdictStore, post_id: str, step: Step, revision: Revision | None, sequence: int | None
) -> None:
    """`revision` and `sequence` are what the moderator saw. `step.label` may be empty.

    After `Unavailable` it may have been stored. Calling again with the same `request_id` is safe.
    """
    while True:
        stored = read_decision(store, post_id)
        earlier = Decision.parse(stored) if stored else None
        if earlier and step.request_id and step.request_id in (s.request_id for s in earlier.steps):
            break
        if (verdict := parse_verdict(store.read([post_id])[0])) is None:
            raise Conflict("the post has been deleted")
        is_stale = sequence != verdict.sequence
        # Another console may have stored a decision, and not yet the verdict with it.
        is_stale |= verdict != (verdict := with_decision(verdict, earlier) if earlier else verdict)
        if revision not in (None, verdict.revision):
            raise Conflict("the post has been edited since you saw it")
        if step.decision == "undo":
            _check_undo(earlier, step.by)
        elif is_stale:
            _check_nothing_is_overwritten(verdict, step.by, has_seen_it=sequence is not None)
        if earlier and len(earlier.steps) >= _MOST_STEPS:
            raise FeedsiftError(f"a post can be decided or undone only {_MOST_STEPS} times")
        labelled = step.model_copy(update={"label": _label(with_decision(verdict, None), step)})
        if replace_decision(store, stored, after_step(verdict, earlier, labelled)):
            break
    apply_decision(store, post_id)


def apply_decision(store: VerdictStore, post_id: str) -> None:
    """Workers apply a decision from now on. The verdict that is stored already needs it too."""
    verdict, stored = parse_verdict(store.read([post_id])[0]), read_decision(store, post_id)
    if verdict and stored and with_decision(verdict, Decision.parse(stored)) != verdict:
        announce(store, store.write([verdict], "change"), counted=False)


def _check_undo(earlier: Decision | None, by: str) -> None:
    if earlier is None or earlier.decision == "undo":
        raise Conflict("the post has no decision to undo")
    if earlier.by != by:
        raise Conflict(f"only {earlier.by} can undo that decision. You can decide anew instead")


def _check_nothing_is_overwritten(verdict: Verdict, by: str, *, has_seen_it: bool) -> None:
    """A caller that names no `sequence` may still change its own decision."""
    if verdict.review and (has_seen_it or verdict.review.by != by):
        raise Conflict(
            f"{verdict.review.by} has already {_VERBS[verdict.review.decision]} {verdict.label}"
        )
    if has_seen_it and verdict.overruled and verdict.overruled.by == "copy":
        raise Conflict(
            f"a decision on {verdict.matches[0].entry} has settled it as {verdict.label}"
        )


def _label(verdict: Verdict, step: Step) -> str:
    if step.decision == "dismiss":
        return "true"
    if step.decision == "undo" or (step.decision == "confirm" and verdict.action != "allow"):
        return verdict.label
    # An allowed post has no fake class to confirm, so the moderator names one.
    choices = SIX_WAY[1:] if step.decision == "confirm" else SIX_WAY
    if step.label not in choices:
        raise FeedsiftError(
            f"to {step.decision} this post, `label` must be one of {', '.join(choices)}"
        )
    return step.label
