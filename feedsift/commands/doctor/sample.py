"""`feedsift doctor --sample`: how the latest records of the posts topic would be read."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from feedsift.common.terminal import printable
from feedsift.errors import BadPost
from feedsift.kafka.posts import PostDecoder
from feedsift.kafka.reading import read_latest
from feedsift.records.links import picture_at
from feedsift.records.mapping import row_of
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

_SHOWN = ("title", "body", "images", "link", "author", "subreddit", "permalink", "created_utc")
_SHOWN_CHARS = 100
_IMAGE_NAME = re.compile(r"image|img|photo|picture|thumb|media|attachment", re.IGNORECASE)
_OF_THE_AUTHOR = re.compile(r"avatar|icon|banner|profile|award|flair", re.IGNORECASE)
_WORDS_OF_TEXT = 3
_MAX_DEPTH = 8
_MAX_HINTS = 10


def show_sample(settings: Settings, count: int) -> bool:
    """Returns False if any of the records would be a dead letter."""
    posts, unmapped, bad = PostDecoder(settings), Counter[tuple[str, str]](), 0
    records = read_latest(settings, settings.posts_topic, count)
    records = sorted(records, key=lambda record: record.timestamp)[-count:]
    for record in records:
        print(f"partition {record.partition}, offset {record.offset}")
        fields, post = {}, None
        try:
            fields = posts.record(record.value) if record.value else {}
            post = posts.parse(record.key, record.value)
        except BadPost as error:
            bad += 1
            _show("dead letter", str(error), limit=None)
        else:
            _show("id", post.id)
            for name in _SHOWN if isinstance(post, Post) else ():
                _show(name, getattr(post, name))
            _show("deleted", isinstance(post, Deletion))
        if not isinstance(post, Deletion):
            unmapped.update({*_unmapped(fields, post)})
    print(f"\n{len(records) - bad} of the latest {len(records)} records can be read.")
    for (kind, path), times in unmapped.most_common(_MAX_HINTS):
        field = "images" if kind == "images" else "title` or `fields.body"
        hint = f"`{path}` looks like {kind} in {times} of them, and is not read"
        print(printable(f"warn {hint}. To judge it, put that expression in `fields.{field}`."))
    return not bad


def _show(name: str, value: object, limit: int | None = _SHOWN_CHARS) -> None:
    for each in value if isinstance(value, tuple) else [value] if value else []:
        print(f"  {name:<12}{printable(str(each)[:limit])}")


def _unmapped(record: dict[str, Any], post: Post | None) -> Iterator[tuple[str, str]]:
    """The kind and the JMESPath expression of each value that the post was not given."""
    fields = row_of(record)
    read = [post.title, post.body or "", *post.images, post.image_fallback or ""] if post else []
    for path, text in _strings(fields, ""):
        if _OF_THE_AUTHOR.search(path) or any(text.strip()[:200] in value for value in read):
            continue
        if text.startswith(("http://", "https://")):
            # A post that has pictures often lists other sizes of them too.
            if not (post and post.images) and (picture_at(text) or _IMAGE_NAME.search(path)):
                yield "images", path
        elif len(re.findall(r"[^\W\d]{2,}\s", f"{text[:200]} ")) >= _WORDS_OF_TEXT:
            yield "text", path


def _strings(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value:
            yield from _strings(item, f"{path}[]", depth + 1)
    elif isinstance(value, dict) and depth < _MAX_DEPTH:
        for name, item in value.items():
            step = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)
            yield from _strings(item, f"{path}.{step}" if path else step, depth + 1)
