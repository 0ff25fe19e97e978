"""The post record: its limits, and how JSON, table rows and Reddit submissions become one."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from dateutil import parser as dates

from feedsift.errors import BadPost

from . import reddit

MAX_RECORD_BYTES = 512 * 1024
MAX_TITLE_CHARS = 3_000
MAX_ID_CHARS = 256
MAX_FIELD_CHARS = 4_096

_ID = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    title: str
    image_url: str | None = None
    created_utc: float | None = None
    subreddit: str | None = None
    permalink: str | None = None


@dataclass(frozen=True, slots=True)
class Deletion:
    id: str


def load_json(raw: bytes) -> dict[str, Any]:
    if len(raw) > MAX_RECORD_BYTES:
        raise BadPost(f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes")
    try:
        fields = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise BadPost(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
    if not isinstance(fields, dict):
        raise BadPost("a post must be a JSON object, one to a line")
    return fields


def parse_post(fields: dict[str, Any]) -> Post | Deletion:
    """Raises `BadPost` with the reason when the fields are not a post."""
    if fields.get("kind") == "t3" and isinstance(fields.get("data"), dict):
        fields = fields["data"]
    post_id = parse_id(fields.get("id"))
    if reddit.is_deleted(fields):
        return Deletion(post_id)
    title = _text(fields, "title", MAX_TITLE_CHARS) or _text(fields, "clean_title", MAX_TITLE_CHARS)
    if title is None:
        raise BadPost("the post has no `title`")
    return Post(
        id=post_id,
        title=title,
        image_url=_text(fields, "image_url") or reddit.image_url(fields, MAX_FIELD_CHARS),
        created_utc=_time(fields.get("created_utc")),
        subreddit=_text(fields, "subreddit"),
        permalink=_text(fields, "permalink"),
    )


def parse_id(value: object) -> str:
    if value is None or value == "":
        raise BadPost("the post has no `id`")
    text = str(value) if type(value) is int else value
    if not isinstance(text, str) or len(text) > MAX_ID_CHARS or not _ID.fullmatch(text):
        raise BadPost(f"`id` must be text of at most {MAX_ID_CHARS} characters, with no spaces")
    return reddit.bare_id(text)


def is_keyed_by_id(key: bytes | None, post_id: str) -> bool:
    """Kafka keeps the order only of records with one key, so a post's records need the same."""
    return key is not None and reddit.bare_id(key.decode(errors="replace")) == post_id


def _text(fields: dict[str, Any], name: str, limit: int = MAX_FIELD_CHARS) -> str | None:
    value = fields.get(name)
    if value is None:
        return None
    if not isinstance(value, str):
        raise BadPost(f"`{name}` must be text")
    if len(value) > limit:
        raise BadPost(f"`{name}` is over the limit of {limit:,} characters")
    return value.strip() or None


def _time(value: object) -> float | None:
    if value is None or value == "":
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise BadPost("`created_utc` must be seconds since 1970, or a date")
    try:
        seconds = float(value)
    except ValueError:
        seconds = _parse_written_time(str(value))
    if not math.isfinite(seconds) or abs(seconds) > _LAST_SECOND:
        raise BadPost(f"`created_utc` {value!r:.40} is out of range: it counts seconds since 1970")
    return seconds


def _parse_written_time(text: str) -> float:
    """Seconds as a spreadsheet writes them (`1.425.138.660`, `1425138660,0`), or a date."""
    if match := re.fullmatch(r"(\d{1,3}(?:[\s.,']\d{3}){2,}|\d{9,})(?:[.,](\d+))?", text):
        return float(re.sub(r"\D", "", match[1]) + "." + (match[2] or "0"))
    year_first = re.match(r"\d{4}", text) is not None
    try:
        # A date that lacks a part takes it from the default, so the two readings then differ.
        month_first, day_first = (
            dates.parse(text[:64], default=datetime(year, year - 2000, 1, tzinfo=UTC), dayfirst=day)
            for year, day in ((2001, False), (2002, not year_first))
        )
        if month_first == day_first:
            return month_first.timestamp()
    except (ValueError, OverflowError):
        raise BadPost(f"`created_utc` {text!r:.40} is neither seconds nor a date") from None
    raise BadPost(f"`created_utc` {text!r:.40} is ambiguous: write it as YYYY-MM-DD")
