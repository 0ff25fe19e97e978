"""The verdict record: the same JSON in Redis, on the topic and from every interface."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
    model_validator,
)

from feedsift.errors import ImageProblem

from .labels import NO_SIGNAL
from .match import Match
from .versioned import VersionedRecord

Action = Literal["allow", "review", "flag"]
ImageStatus = Literal["used", "not_needed", "none"] | ImageProblem
ReviewKind = Literal["confirm", "dismiss", "relabel"]


def sortable_time(moment: datetime) -> str:
    """Writes a time in UTC at a fixed width, so that times sort as text.

    A time with no zone is taken to be UTC.
    """
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return f"{in_utc.replace(tzinfo=None).isoformat(timespec='microseconds')}Z"


class Revision(NamedTuple):
    """The place of a record in the posts topic. Of two records of one post, the higher wins."""

    timestamp_ms: int
    offset: int


class _PostRecord(VersionedRecord):
    id: str
    revision: Revision
    # Grows with each change to one revision, such as a decision. Redis counts it.
    sequence: int = 0


class JudgedPost(BaseModel):
    """A post as it was judged. `image_url` is the first of `images`."""

    model_config = ConfigDict(frozen=True, from_attributes=True)

    title: str
    image_url: str | None = None
    subreddit: str | None = None
    permalink: str | None = None
    created_utc: float | None = None
    body: str | None = None
    images: tuple[str, ...] = Field(default_factory=lambda own: _only(own.get("image_url")))
    link: str | None = None
    author: str | None = None
    image_fallback: str | None = Field(None, exclude_if=lambda value: value is None)
    cid: str | None = Field(None, exclude_if=lambda value: value is None)


def _only(url: str | None) -> tuple[str, ...]:
    return (url,) if url else ()


def _never_true(label: str) -> str:
    """In format 1 the model said `true` of a post that it allowed."""
    return NO_SIGNAL if label == "true" else label


class Review(BaseModel):
    """A moderator's decision, and what the model had said."""

    model_config = ConfigDict(frozen=True)

    decision: ReviewKind
    by: str
    at: datetime
    model_action: Action
    model_label: Annotated[str, AfterValidator(_never_true)]


class Overruled(BaseModel):
    """What overruled the model, and what that had said."""

    model_config = ConfigDict(frozen=True)

    by: Literal["rule", "match", "copy"]
    model_action: Action
    model_label: str


def _statuses_in_format_1(verdict: dict[str, Any]) -> tuple[ImageStatus, ...]:
    return () if verdict.get("image", "none") == "none" else (verdict["image"],)


class Verdict(_PostRecord):
    """One of format 1 is converted as it is read."""

    schema_version: Annotated[Literal[2], BeforeValidator(lambda old: 2 if old == 1 else old)] = (
        Field(  # type: ignore[assignment]
            default=2, alias="schema"
        )
    )
    model: str
    decided_at: Annotated[datetime, PlainSerializer(sortable_time, when_used="json")]
    post: JudgedPost
    scores: dict[str, float]
    risk: float
    action: Action
    label: str
    image: ImageStatus
    # What became of each image that was to be judged, and which of them the scores come from.
    image_statuses: tuple[ImageStatus, ...] = Field(default_factory=_statuses_in_format_1)
    image_index: int | None = Field(
        default_factory=lambda own: 0 if own.get("image") == "used" else None
    )
    matches: tuple[Match, ...] = ()
    rule: str | None = None
    # Set if a rule or a match set the action, or moved the post up the queue.
    overruled: Overruled | None = Field(None, exclude_if=lambda value: value is None)
    # Queued posts with the same name here are copies of one another.
    group: str | None = Field(None, exclude_if=lambda value: value is None)
    review: Review | None = None

    @model_validator(mode="after")
    def _only_a_moderator_says_true(self) -> Self:
        if self.label == "true" and self.review is None and self.overruled is None:
            object.__setattr__(self, "label", NO_SIGNAL)
        return self

    @property
    def is_queued(self) -> bool:
        """Whether it waits for a moderator. write.lua has the same rule."""
        is_settled = self.review or (self.overruled and self.overruled.by == "copy")
        return self.action != "allow" and not is_settled

    @property
    def decided_by(self) -> Literal["moderator", "rule", "copy", "match", "model"]:
        """After a small edit, a decided post is a copy of itself."""
        if self.review or any(m.kind == "copy" and m.entry == self.id for m in self.matches):
            return "moderator"
        return self.overruled.by if self.overruled else "model"

    @property
    def urgency(self) -> float:
        """Its place in the queue. A rule or a match goes before all that the model alone found."""
        return self.risk + 2 if self.overruled else self.risk


def action_for(decided_label: str) -> Action:
    return "allow" if decided_label == "true" else "flag"


def with_matches(verdict: Verdict, matches: tuple[Match, ...]) -> Verdict:
    """Starts again from the model's own word, without any review, and applies these matches."""
    if verdict.rule:
        # A rule goes before any match, so only the review is taken off.
        action, label = _before(verdict, verdict.review)
        return verdict.model_copy(
            update={"action": action, "label": label, "matches": matches, "review": None}
        )
    action, label = _before(verdict, verdict.overruled or verdict.review)
    changes: dict[str, Any] = {"action": action, "label": label, "overruled": None}
    if copy := next((match for match in matches if match.kind == "copy" and match.rating), None):
        overruled = Overruled(by="copy", model_action=action, model_label=label)
        changes = {
            "action": action_for(copy.rating or ""),
            "label": copy.rating,
            "overruled": overruled,
        }
    elif any(match.accuses for match in matches):
        changes["overruled"] = Overruled(by="match", model_action=action, model_label=label)
        if action == "allow":
            changes |= {"action": "review", "label": "misleading"}
    return verdict.model_copy(update=changes | {"matches": matches, "review": None})


def with_rule(verdict: Verdict, name: str, action: Action, label: str | None) -> Verdict:
    """Without a `label` it keeps the model's, if that accused the post."""
    own_action, own_label = _before(verdict, verdict.overruled)
    if action == "allow":
        label = own_label if own_action == "allow" else NO_SIGNAL
    elif label is None:
        label = "misleading" if own_action == "allow" else own_label
    overruled = Overruled(by="rule", model_action=own_action, model_label=own_label)
    # A decision on a copy does not overrule a rule, so the post stands alone in the queue.
    changes = {"rule": name, "overruled": overruled, "group": None}
    return verdict.model_copy(update=changes | {"action": action, "label": label})


def without_rule(verdict: Verdict) -> Verdict:
    return with_matches(verdict.model_copy(update={"rule": None}), verdict.matches)


def _before(verdict: Verdict, change: Overruled | Review | None) -> tuple[Action, str]:
    return (change.model_action, change.model_label) if change else (verdict.action, verdict.label)


class DeletionMarker(_PostRecord):
    """Replaces the verdict of a deleted post, so that a late, older verdict cannot come back."""

    deleted: Literal[True]
    # A moderator took the post down, so the decision on it is kept. Otherwise that is erased too.
    removed: bool = Field(False, exclude_if=lambda value: not value)

    @classmethod
    def after(cls, post_id: str, timestamp_ms: int) -> "DeletionMarker":
        """One that wins over every record of the post up to that time, in any partition."""
        return cls(id=post_id, revision=Revision(timestamp_ms + 1, 0), deleted=True)


# What a worker stores for one record of the posts topic.
Outcome = Verdict | DeletionMarker
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Annotated[Outcome, Field(union_mode="left_to_right")])


def parse_outcome(raw: bytes) -> Outcome:
    return _OUTCOME.validate_json(raw)


def parse_verdict(raw: bytes | None) -> Verdict | None:
    """None if nothing is stored, and for a deletion marker."""
    outcome = raw and _OUTCOME.validate_json(raw)
    return outcome if isinstance(outcome, Verdict) else None
