"""Follows a live source. Its cursor is saved only after Kafka has what came before it."""

import signal
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, Protocol
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from feedsift.broker import Sender, ensure_topics, post_message
from feedsift.errors import BadPost, FeedsiftError
from feedsift.logs import log
from feedsift.posts import Deletion, Post, parse_post
from feedsift.settings import Settings
from feedsift.waiting import blocking_until_available

_LONGEST_PAUSE_SECONDS = 30


class Cursor(BaseModel):
    format: Literal[1] = 1
    # The time of the newest thing that was sent, in seconds.
    newest: float | None = None
    # What was sent lately, oldest first, so that a repeat can be dropped.
    seen: dict[str, str] = {}


class Source(Protocol):
    name: str

    def read(self, cursor: Cursor) -> list[Post | Deletion]:
        """Waits for the next posts, oldest first, and moves the cursor past them.

        It raises `Unavailable` with the cursor unmoved, and is then called again.
        """

    def close(self) -> None: ...


def follow(source: Source, settings: Settings) -> None:
    """Runs until Ctrl-C or SIGTERM. Being stopped at any point repeats at most one batch."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings.state_dir.mkdir(parents=True, exist_ok=True)
    path = settings.state_dir / f"{quote(f'{settings.posts_topic}-{source.name}', safe='')}.json"
    try:
        with (
            suppress(KeyboardInterrupt),
            FileLock(f"{path}.lock", timeout=0),
            closing(source),
            closing(Sender(settings)) as sender,
        ):
            cursor = _load(path)
            blocking_until_available(lambda: ensure_topics(settings, settings.posts_topic))
            log.info("following", source=source.name, cursor=str(path))
            while True:
                _forward(source, cursor, sender, settings)
                partial = path.with_suffix(".partial")
                partial.write_text(cursor.model_dump_json(), "utf-8")
                partial.replace(path)
    except Timeout:
        raise FeedsiftError(f"another producer is following {source.name} already") from None


def valid_posts(candidates: Iterator[dict[str, Any]]) -> Iterator[Post | Deletion]:
    for fields in candidates:
        try:
            yield parse_post(fields)
        except BadPost as error:
            log.warning("not a post", id=str(fields.get("id"))[:100], reason=str(error))


def _forward(source: Source, cursor: Cursor, sender: Sender, settings: Settings) -> None:
    posts = blocking_until_available(lambda: source.read(cursor), _LONGEST_PAUSE_SECONDS)
    if messages := [post_message(settings, post) for post in posts]:
        blocking_until_available(lambda: sender.send(messages))
        deletions = sum(isinstance(post, Deletion) for post in posts)
        log.info("sent", posts=len(posts) - deletions, deletions=deletions, last_id=posts[-1].id)


def _load(path: Path) -> Cursor:
    try:
        return Cursor.model_validate_json(path.read_bytes()) if path.exists() else Cursor()
    except ValidationError:
        raise FeedsiftError(f"{path} cannot be read. Delete it to start from now.") from None
