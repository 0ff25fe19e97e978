"""The verdict record: the same JSON in Redis, on the topic and from every interface."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter

from feedsift.errors import ImageProblem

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


class JudgedPost(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)

    title: str
    image_url: str | None = None
    subreddit: str | None = None
    permalink: str | None = None
    created_utc: float | None = None


class Review(BaseModel):
    """A moderator's decision, and what the model had said."""

    model_config = ConfigDict(frozen=True)

    decision: ReviewKind
    by: str
    at: datetime
    model_action: Action
    model_label: str


class Verdict(_PostRecord):
    model: str
    decided_at: Annotated[datetime, PlainSerializer(sortable_time, when_used="json")]
    post: JudgedPost
    scores: dict[str, float]
    risk: float
    action: Action
    label: str
    image: ImageStatus
    review: Review | None = None


class DeletionMarker(_PostRecord):
    """Replaces the verdict of a deleted post, so that a late, older verdict cannot come back."""

    deleted: Literal[True]


# What a worker stores for one record of the posts topic.
Outcome = Verdict | DeletionMarker
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Annotated[Outcome, Field(union_mode="left_to_right")])


def parse_outcome(raw: bytes) -> Outcome:
    return _OUTCOME.validate_json(raw)


def parse_verdict(raw: bytes | None) -> Verdict | None:
    """None if nothing is stored, and for a deletion marker."""
    outcome = raw and _OUTCOME.validate_json(raw)
    return outcome if isinstance(outcome, Verdict) else None
