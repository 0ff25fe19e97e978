"""Records moderators' decisions, and exports them for training."""

import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any, Literal

from feedsift.cache.publishing import Publisher
from feedsift.cache.store import VerdictStore
from feedsift.errors import FeedsiftError
from feedsift.kafka.history import read_decisions
from feedsift.kafka.messages import Message, entry_message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import Entry, entry_key
from feedsift.records.decision import Decision, content_of, rest_of, with_decision
from feedsift.records.labels import SIX_WAY
from feedsift.records.verdict import ReviewKind, Verdict, parse_verdict
from feedsift.settings import Settings


class Reviews:
    def __init__(self, store: VerdictStore) -> None:
        self._store = store
        settings = store.settings
        self._sender = Sender(
            settings, settings.reviews_topic, settings.verdicts_topic, settings.banks_topic
        )
        self._publisher = Publisher(store, self._sender)
        self._one_at_a_time = threading.Lock()

    def decide(
        self, verdict: Verdict, kind: ReviewKind | Literal["undo"], label: str | None, by: str
    ) -> Verdict | None:
        """Stores a decision, and returns the post's verdict as it is afterwards.

        The decision reaches Kafka before Redis, so nothing shows one that could still be lost.
        """
        decision = Decision(
            id=verdict.id,
            decision=kind,
            label=_label(with_decision(verdict, None), kind, label),
            by=by,
            at=datetime.now(UTC),
            content=content_of(verdict.post),
            rest=rest_of(verdict.post),
            post=verdict.post,
        )
        settings, key = self._store.settings, verdict.id.encode()
        with self._one_at_a_time:
            self._sender.send([Message(settings.reviews_topic, key, decision.to_json())])
            self._store.keep_decisions([decision])
            # Workers apply the decision from now on. The verdict already stored still needs it.
            if current := self._current(verdict.id):
                self._publisher.publish(self._publisher.cache([current], reviewed=True))
            else:
                self._sender.send([Message(settings.reviews_topic, key, None)])
        return self._current(verdict.id)

    def rewrite(self, verdicts: Sequence[Verdict]) -> None:
        """Stores changed verdicts. One whose post has been judged again since is left alone."""
        for some in batched(verdicts, 1000, strict=False):
            with self._one_at_a_time:
                self._publisher.publish(self._publisher.cache(some, reviewed=True))

    def put_entry(self, entry: Entry) -> None:
        with self._one_at_a_time:
            self._sender.send([entry_message(self._store.settings, entry)])

    def remove_entry(self, bank: str, entry_id: str) -> None:
        with self._one_at_a_time:
            topic = self._store.settings.banks_topic
            self._sender.send([Message(topic, entry_key(bank, entry_id), None)])

    def close(self) -> None:
        self._sender.close()

    def _current(self, post_id: str) -> Verdict | None:
        return parse_verdict(self._store.read([post_id])[0])


def training_rows(settings: Settings) -> Iterator[dict[str, Any]]:
    for decision in read_decisions(settings).values():
        if decision.decision != "undo" and decision.post:
            labels = {
                "6_way_label": SIX_WAY.index(decision.label),
                "2_way_label": int(decision.label == "true"),
            }
            yield {"id": decision.id, **decision.post.model_dump(), **labels}


def _label(verdict: Verdict, kind: str, label: str | None) -> str:
    if kind == "dismiss":
        return "true"
    if kind == "undo" or (kind == "confirm" and verdict.action != "allow"):
        return verdict.label
    # An allowed post has no fake class to confirm, so the moderator names one.
    choices = SIX_WAY[1:] if kind == "confirm" else SIX_WAY
    if label not in choices:
        raise FeedsiftError(f"to {kind} this post, `label` must be one of {', '.join(choices)}")
    return str(label)
