"""The contract of a live source."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from feedsift.common.logs import log
from feedsift.errors import BadPost
from feedsift.records.post import Deletion, Post, parse_post


class Cursor(BaseModel):
    format: Literal[1] = 1
    # The time of the newest thing that was sent, in seconds.
    newest: float | None = None
    # What was sent lately, oldest first, so that a repeat can be dropped.
    seen: dict[str, str] = {}
    # For Lemmy: the highest post id so far, and lower ones with the lookups that each has left.
    highest_id: int | None = None
    missing_ids: dict[int, int] = {}


class Source(Protocol):
    name: str

    def read(self, cursor: Cursor) -> list[Post | Deletion]:
        """Waits for the next posts, oldest first, and moves the cursor past them.

        It raises `Unavailable` with the cursor unmoved, and is then called again.
        """

    def close(self) -> None: ...


def valid_posts(candidates: Iterator[dict[str, Any]]) -> Iterator[Post | Deletion]:
    for fields in candidates:
        try:
            yield parse_post(fields)
        except BadPost as error:
            log.warning("not a post", id=str(fields.get("id"))[:100], reason=str(error))
