"""Follows a live source. Its cursor is saved only after Kafka has the posts before it."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import ValidationError

from feedsift.common.files import replacing
from feedsift.common.logs import log
from feedsift.common.retrying import blocking_until_available
from feedsift.errors import FeedsiftError
from feedsift.kafka.messages import post_message
from feedsift.kafka.sending import Sender
from feedsift.kafka.topics import ensure_topics
from feedsift.records.post import Deletion
from feedsift.settings import Settings

from .sources.source import Cursor, Source

_LONGEST_PAUSE_SECONDS = 30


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
                with replacing(path) as partial:
                    partial.write_text(cursor.model_dump_json(), "utf-8")
    except Timeout:
        raise FeedsiftError(f"another producer is following {source.name} already") from None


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
