"""The verdict record: the same JSON in Redis, on the topic and from every interface."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

Action = Literal["allow", "review", "flag"]
ImageProblem = Literal["gone", "unavailable", "too_large", "unreadable", "blocked"]
ImageStatus = Literal["used", "not_needed", "none"] | ImageProblem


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


class Verdict(_Record):
    model: str
    decided_at: datetime
    post: JudgedPost
    scores: dict[str, float]
    risk: float
    action: Action
    label: str
    image: ImageStatus


class Deleted(_Record):
    """Stands where a verdict was, so that a late, older verdict cannot bring the post back."""

    deleted: Literal[True]


_OUTCOME: TypeAdapter[Verdict | Deleted] = TypeAdapter(Verdict | Deleted)


def parse_outcome(raw: bytes | str) -> Verdict | Deleted:
    return _OUTCOME.validate_json(raw)
