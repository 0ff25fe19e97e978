"""A moderator's decision, and how it overrules the model."""

import hashlib
from datetime import datetime
from typing import Literal

import orjson

from .verdict import JudgedPost, Review, ReviewKind, Verdict, action_for, with_matches
from .versioned import VersionedRecord


class Decision(VersionedRecord):
    """A record of the reviews topic, keyed by the post's id. The last one for a post counts."""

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

    def is_about(self, post: JudgedPost) -> bool:
        return self.content == content_of(post) and self.rest in (None, rest_of(post))

    @classmethod
    def parse(cls, raw: bytes) -> "Decision":
        return cls.model_validate_json(raw)


def content_of(post: JudgedPost) -> str:
    return _digest(post.title, post.image_url)


def rest_of(post: JudgedPost) -> str:
    return _digest(post.body, *post.images[1:])


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


def with_decision(verdict: Verdict, decision: Decision | None) -> Verdict:
    """Undoes any earlier review, and then applies this decision if it is about this content."""
    if verdict.review:
        verdict = with_matches(verdict, verdict.matches)
    if not decision or decision.decision == "undo" or not decision.is_about(verdict.post):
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
