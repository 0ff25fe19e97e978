"""From records of the verdicts topic to events in the targets' outboxes."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial

from feedsift.cache.store import VerdictStore
from feedsift.judging.conditions import Conditions
from feedsift.records.verdict import DeletionMarker, Outcome, Verdict, parse_outcome

from . import metrics
from .erasing import retract_waiting
from .events import Case, advance
from .outbox import Outbox
from .targets.target import Target

# An outcome, and when Kafka got it.
Arrival = tuple[Outcome, float]


class Router:
    """With `dry_run` it prints each event, and writes nothing."""

    def __init__(self, store: VerdictStore, targets: Sequence[Target], *, dry_run: bool) -> None:
        self._store, self._targets = store, targets
        named = [(f"bad target `{target.name}`", target.when) for target in targets]
        self._conditions = Conditions(named, sees_outcome=True)
        self._rehearsed: dict[tuple[str, str], Case] | None = {} if dry_run else None
        self._starts: dict[str, float] = {}

    def register(self) -> None:
        """A target that joins others starts now, even if the group has older verdicts to read."""
        if self._rehearsed is None:
            with self._store.connected() as client:
                key = self._store.keys.targets
                start = time.time() if client.exists(key) else 0
                for target in self._targets:
                    client.hsetnx(key, target.name, start)
                self._starts = {
                    name.decode(): float(at) for name, at in client.hgetall(key).items()
                }

    def route(self, arrivals: Sequence[Arrival]) -> None:
        """Returns once the events are stored. Calling it again with the same adds none."""
        checked = [
            self._conditions.check(outcome) if isinstance(outcome, Verdict) else None
            for outcome, _ in arrivals
        ]
        for index, target in enumerate(self._targets):
            own = [
                (outcome, results[index] if results else False)
                for (outcome, at), results in zip(arrivals, checked, strict=True)
                if at >= self._starts.get(target.name, 0) and target.knows(outcome.id)
            ]
            self._route_to(target, own)
        # A target that was removed from the settings may still have events, with their posts.
        erased = [o for o, _ in arrivals if isinstance(o, DeletionMarker) and not o.removed]
        for name in self._starts.keys() - {target.name for target in self._targets}:
            retract_waiting(self._store, name, erased)

    def _route_to(self, target: Target, checked: list[tuple[Outcome, object]]) -> None:
        outbox, ids = outbox_of(self._store, target), [outcome.id for outcome, _ in checked]
        known = {post_id for post_id, case in zip(ids, outbox.read(ids), strict=True) if case}
        for outcome, fits in checked:
            if not isinstance(fits, bool):
                metrics.CONDITION_FAILURES.labels(target.name).inc()
                continue
            # Most posts are nothing to a target, and get no case. A decision gets one, so that an
            # earlier decision that comes after it is seen to be late.
            if not (fits or outcome.sequence or outcome.id in known or self._rehearsed):
                continue
            if fits and outcome.id not in known and self._is_outdated(outcome, target):
                continue
            known.add(outcome.id)
            step = partial(
                advance,
                outcome=outcome,
                fits=fits,
                target=target.name,
                takes=target.takes,
                now=time.time(),
            )
            if self._rehearsed is None:
                outbox.change(outcome.id, step)
            else:
                self._rehearse(target, outcome.id, step)

    def _is_outdated(self, outcome: Outcome, target: Target) -> bool:
        """Whether the post has since been deleted or edited so as not to fit.

        That record may have come before this one, and left no case.
        """
        text = self._store.read([outcome.id])[0]
        if not text:
            return (
                self._store.remembered_revision(outcome.id) or outcome.revision
            ) > outcome.revision
        if (newest := parse_outcome(text)).revision <= outcome.revision:
            return False
        index = self._targets.index(target)
        return not isinstance(newest, Verdict) or self._conditions.check(newest)[index] is not True

    def _rehearse(self, target: Target, post_id: str, step: Callable[[Case], Case]) -> None:
        assert self._rehearsed is not None
        case = step(self._rehearsed.get((target.name, post_id), Case()))
        for event in case.events:
            request = {"target": target.name, "key": event.key, "body": target.body(event)}
            print(json.dumps(request), flush=True)
        if case.has_matched:
            self._rehearsed[target.name, post_id] = case.model_copy(update={"events": ()})


def outbox_of(store: VerdictStore, target: Target) -> Outbox:
    return Outbox(store, target.name, target.address_digest)
