"""A moderator's decision, and how it overrules the model."""

import hashlib
from datetime import datetime
from typing import Literal

import orjson
from pydantic import BaseModel, ConfigDict

from .verdict import JudgedPost, Review, ReviewKind, Verdict, action_for, with_matches
from .versioned import VersionedRecord


class Step(BaseModel):
    """One thing that a moderator did to a post."""

    model_config = ConfigDict(frozen=True)

    decision: ReviewKind | Literal["undo"]
    label: str
    by: str
    at: datetime
    note: str | None = None
    # The caller's own name for the request, which makes it safe to send twice.
    request_id: str | None = None


class Decision(VersionedRecord):
    """A record of the reviews topic, keyed by the post's id: the decision that now holds."""

    id: str
    decision: ReviewKind | Literal["undo"]
    label: str
    by: str
    at: datetime
    # A digest of the title and image that the moderator saw. After an edit it no longer applies.
    content: str
    # Likewise of the body and the other images. Decisions from before posts had those lack it.
    rest: str | None = None
    post: JudgedPost | None = None
    # It only ever grows, so compaction loses none of it. The first decisions stored have none.
    history: tuple[Step, ...] = ()

    @classmethod
    def parse(cls, raw: bytes) -> "Decision":
        return cls.model_validate_json(raw)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.history or (Step(**self.model_dump(include={"decision", "label", "by", "at"})),)

    @property
    def changed_at(self) -> datetime:
        """Of two records of one post, the later holds. After an undo, `at` may be earlier."""
        return self.steps[-1].at

    def is_about(self, post: JudgedPost) -> bool:
        return self.content == content_of(post) and self.rest in (None, rest_of(post))


def after_step(verdict: Verdict, earlier: Decision | None, step: Step) -> Decision:
    """An undo brings back the decision that its own replaced, if the post is still the same."""
    history, holding = (*(earlier.steps if earlier else ()), step), step
    if step.decision == "undo" and verdict.review:
        standing: list[Step] = []
        for each in history:
            standing = standing[:-1] if each.decision == "undo" else [*standing, each]
        edited_at = verdict.revision.timestamp_ms / 1000
        holding = next((s for s in standing[-1:] if s.at.timestamp() >= edited_at), step)
    return Decision(
        id=verdict.id,
        **holding.model_dump(include={"decision", "label", "by", "at"}),
        content=content_of(verdict.post),
        rest=rest_of(verdict.post),
        post=verdict.post,
        history=history,
    )


def content_of(post: JudgedPost) -> str:
    return _digest(post.title, post.image_url)


def rest_of(post: JudgedPost) -> str:
    return _digest(post.body, *post.images[1:])


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


def with_decision(verdict: Verdict, decision: Decision | None) -> Verdict:
    """Undoes any earlier review, and then applies this decision if it is about this content."""
    applied = verdict.review
    if applied:
        verdict = with_matches(verdict, verdict.matches)
    if not decision or decision.decision == "undo":
        return verdict
    # A verdict of format 1 has no body to compare, but names the decision that it was given.
    if not (decision.is_about(verdict.post) or (applied and applied.at == decision.at)):
        return verdict
    review = Review(
        decision=decision.decision,
        by=decision.by,
        at=decision.at,
        model_action=verdict.action,
        model_label=verdict.label,
    )
    action = action_for(decision.label)
    return verdict.model_copy(update={"action": action, "label": decision.label, "review": review})
