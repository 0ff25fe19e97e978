"""The verdict record: the same JSON in Redis, on the topic and from every interface."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, TypeAdapter

from .errors import ImageProblem

Action = Literal["allow", "review", "flag"]
ImageStatus = Literal["used", "not_needed", "none"] | ImageProblem
ReviewKind = Literal["confirm", "dismiss", "relabel"]


def sortable_time(moment: datetime) -> str:
    """Always the same width, so that times sort as text. A time with no zone is UTC."""
    in_utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return f"{in_utc.replace(tzinfo=None).isoformat(timespec='microseconds')}Z"


class Revision(NamedTuple):
    """Orders the records of one id. The higher one wins."""

    timestamp_ms: int
    offset: int


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    id: str
    revision: Revision

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()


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


class Verdict(_Record):
    model: str
    decided_at: Annotated[datetime, PlainSerializer(sortable_time, when_used="json")]
    post: JudgedPost
    scores: dict[str, float]
    risk: float
    action: Action
    label: str
    image: ImageStatus
    review: Review | None = None


class Deleted(_Record):
    """Stands where a verdict was, so that a late, older verdict cannot bring the post back."""

    deleted: Literal[True]


Outcome = Verdict | Deleted
_OUTCOME: TypeAdapter[Outcome] = TypeAdapter(Annotated[Outcome, Field(union_mode="left_to_right")])


def parse_outcome(raw: bytes) -> Outcome:
    return _OUTCOME.validate_json(raw)


def parse_verdict(raw: bytes | None) -> Verdict | None:
    """None for a miss and for a deletion."""
    outcome = raw and _OUTCOME.validate_json(raw)
    return outcome if isinstance(outcome, Verdict) else None
