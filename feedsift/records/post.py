"""The post record: its limits, and how a record's fields become one."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from feedsift.errors import BadPost

from . import reddit
from .links import picture_at
from .nested import get_path, is_true
from .reddit_names import bare_id, bare_subreddit
from .times import parse_time

MAX_TITLE_CHARS = 3_000
MAX_ID_CHARS = 256
MAX_FIELD_CHARS = 4_096
# A post with more is not refused. The rest is neither judged nor stored.
KEPT_BODY_CHARS = 4_000
KEPT_IMAGES = 20
# feedsift writes this field, with the format's version, into the posts that it sends.
OWN_FORMAT = "feedsift"

HasImage = Callable[[str], object]

_ID = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")
_BETWEEN_URLS = re.compile(r"[\s,;|]+(?=https?://)")


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    # Empty if the post has only a body or pictures.
    title: str
    images: tuple[str, ...] = ()
    created_utc: float | None = None
    subreddit: str | None = None
    permalink: str | None = None
    body: str | None = None
    link: str | None = None
    author: str | None = None
    # Where else the first image can be had, if its own address fails.
    image_fallback: str | None = None
    # Bluesky's name for this version of the post, which a report on it needs.
    cid: str | None = None

    @property
    def image_url(self) -> str | None:
        return self.images[0] if self.images else None

    def to_json(self) -> bytes:
        fields = {name: getattr(self, name) for name in ("image_url", *self.__slots__)}
        return orjson.dumps(
            {OWN_FORMAT: 1} | {k: v for k, v in fields.items() if v not in (None, ())}
        )


@dataclass(frozen=True, slots=True)
class Deletion:
    """Of one post, or, with an `author`, of all that this author has posted so far."""

    id: str
    author: str | None = None
    # A moderator took it down. Its author did not ask for it to be forgotten.
    removed: bool = False

    @classmethod
    def of_author(cls, author: str) -> "Deletion":
        return cls(f"author:{author}", author)

    def to_json(self) -> bytes:
        fields = (
            {"deleted_author": self.author} if self.author else {"id": self.id, "deleted": True}
        )
        return orjson.dumps({OWN_FORMAT: 1} | fields | ({"removed": True} if self.removed else {}))


def parse_post(fields: dict[str, Any], has_image: HasImage | None = None) -> Post | Deletion:
    """Raises `BadPost` with the reason when the fields are not a post.

    `has_image` says whether an id has a picture elsewhere than in its fields, such as in a folder.
    """
    if fields.get("id") is None and (author := _optional(fields.get("deleted_author"))):
        return Deletion.of_author(author)
    post_id = parse_id(fields.get("id"))
    removed = is_true(fields.get("removed")) or reddit.is_taken_down(fields)
    if removed or is_true(fields.get("deleted")) or reddit.is_removed(fields):
        return Deletion(post_id, removed=removed)
    title = _text(fields, "title", MAX_TITLE_CHARS) or _text(fields, "clean_title", MAX_TITLE_CHARS)
    body, images, author = _body(fields), _images(fields), _optional(fields.get("author"))
    if not (title or body or images or (has_image and has_image(post_id))):
        raise BadPost("the post has no `title`, `body` or image")
    return Post(
        id=post_id,
        title=title or "",
        images=images,
        created_utc=parse_time(fields.get("created_utc")),
        subreddit=bare_subreddit(_text(fields, "subreddit") or "") or None,
        permalink=_text(fields, "permalink"),
        body=body,
        link=_optional(fields.get("link") or reddit.link(fields)),
        author=None if author == reddit.DELETED_AUTHOR else author,
        image_fallback=_optional(fields.get("image_fallback")),
        cid=_optional(fields.get("cid")),
    )


def parse_id(value: object) -> str:
    if value is None or value == "":
        raise BadPost("the post has no `id`")
    # pandas writes whole numbers as 12.0 once their column has a gap.
    if type(value) is int or (type(value) is float and value.is_integer() and value < 2**53):
        value = str(int(value))
    if not isinstance(value, str) or len(value) > MAX_ID_CHARS or not _ID.fullmatch(value):
        raise BadPost(f"`id` must be text of at most {MAX_ID_CHARS} characters, with no spaces")
    return bare_id(value)


def _text(fields: dict[str, Any], name: str, limit: int = MAX_FIELD_CHARS) -> str | None:
    value = fields.get(name)
    if value is None:
        return None
    if type(value) not in (str, int, float):
        raise BadPost(f"`{name}` must be text")
    if len(text := str(value)) > limit:
        raise BadPost(f"`{name}` is over the limit of {limit:,} characters")
    return text.strip() or None


def _optional(value: object) -> str | None:
    """A site's record may use this name for something else, which is no reason to refuse it."""
    if type(value) not in (str, int) or len(text := str(value)) > MAX_FIELD_CHARS:
        return None
    return text.strip() or None


def _body(fields: dict[str, Any]) -> str | None:
    body = fields.get("body") or fields.get("selftext")
    if not isinstance(body, str) or body in reddit.GONE_BODIES:
        return None
    return body.strip()[:KEPT_BODY_CHARS].rstrip() or None


def _images(fields: dict[str, Any]) -> tuple[str, ...]:
    urls: list[Any] = [_text(fields, "image_url"), *_listed(fields.get("images"))]
    if not any(urls):
        # feedsift's own records already have every picture that their source showed.
        urls = (
            []
            if OWN_FORMAT in fields
            else reddit.images(fields) or [picture_at(fields.get("link"))]
        )
    return tuple(dict.fromkeys(filter(None, map(_optional, urls))))[:KEPT_IMAGES] if urls else ()


def _listed(images: object) -> list[Any]:
    """A table's cell, or a database's column, holds its list as text."""
    if isinstance(images, str):
        with suppress(orjson.JSONDecodeError):
            if images.startswith("["):
                return _listed(orjson.loads(images))
        return _BETWEEN_URLS.split(images.replace("', '", " ").strip("[]{}' "))
    if not isinstance(images, list):
        return []
    return [image if isinstance(image, str) else get_path(image, "url") for image in images]
