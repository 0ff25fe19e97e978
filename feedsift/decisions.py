"""A moderator's decision, and how it overrules the model."""

import hashlib
from datetime import datetime
from typing import Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field

from .verdicts import JudgedPost, Review, ReviewKind, Verdict


class Decision(BaseModel):
    """The record on the reviews topic, keyed by id. An id's last one stands."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str
    decision: ReviewKind | Literal["undo"]
    label: str
    by: str
    at: datetime
    # A decision is on what the moderator saw. An edited post is judged afresh.
    content: str
    post: JudgedPost | None = None

    @classmethod
    def parse(cls, raw: bytes) -> "Decision":
        return cls.model_validate_json(raw)


def content_of(post: JudgedPost) -> str:
    return hashlib.sha256(orjson.dumps([post.title, post.image_url])).hexdigest()[:32]


def with_decision(verdict: Verdict, decision: Decision | None) -> Verdict:
    """The verdict as the model gave it, overruled if the decision applies."""
    if review := verdict.review:
        original = {"action": review.model_action, "label": review.model_label, "review": None}
        verdict = verdict.model_copy(update=original)
    if not decision or decision.decision == "undo" or decision.content != content_of(verdict.post):
        return verdict
    review = Review(
        decision=decision.decision,
        by=decision.by,
        at=decision.at,
        model_action=verdict.action,
        model_label=verdict.label,
    )
    action = "allow" if decision.label == "true" else "flag"
    return verdict.model_copy(update={"action": action, "label": decision.label, "review": review})
