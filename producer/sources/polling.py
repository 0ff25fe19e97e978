"""What the polled sources share: paging back to the last poll, and dropping repeats."""

import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import requests

from feedsift.common.logs import log
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.records.post import Deletion, Post

from .source import Cursor

DELETED = "deleted"
# Its author may still delete it, which erases more.
REMOVED = "removed"
_REMEMBERED = 20_000
# Posts of the same few seconds can be listed in any order.
_OVERLAP_SECONDS = 5
# Paging back ends when this many posts at the end of a page are old. One may just be backdated.
_OLD_POSTS_TO_STOP = 10


class PolledSource(ABC):
    def __init__(self, name: str, user_agent: str, poll_seconds: float) -> None:
        self.name = name
        self._poll_seconds = poll_seconds
        self._polled_at = -float("inf")
        self._has_worked = False
        self._session = requests.Session()
        self._session.headers["User-Agent"] = user_agent

    @abstractmethod
    def pages(self) -> Iterator[list[Post | Deletion]]:
        """Newest first, as far back as the service goes."""

    @abstractmethod
    def changes(self, cursor: Cursor) -> list[Post | Deletion]:
        """The present state of some earlier posts."""

    def late_posts(self, cursor: Cursor, listed: list[Post | Deletion]) -> list[Post | Deletion]:
        """New posts that `pages` did not show. This may move the cursor, and must not raise."""
        return []

    def read(self, cursor: Cursor) -> list[Post | Deletion]:
        try:
            posts = self._poll(cursor)
        except FeedsiftError as error:
            # Settings that have worked are not the cause, so the service may recover.
            raise Unavailable(str(error)) if self._has_worked else error from None
        self._has_worked = True
        return posts

    def _poll(self, cursor: Cursor) -> list[Post | Deletion]:
        time.sleep(max(0, self._polled_at + self._poll_seconds - time.monotonic()))
        self._polled_at = time.monotonic()
        listed: list[Post | Deletion] = []
        for page in self.pages():
            listed += page
            # Pinned posts come first whatever their age, so only a page's end counts.
            ends = _times(page)[-_OLD_POSTS_TO_STOP:]
            if cursor.newest is None or (ends and max(ends) < cursor.newest - _OVERLAP_SECONDS):
                break
        changed = [post for post in self.changes(cursor) if post.id in cursor.seen]
        late = self.late_posts(cursor, listed)
        if times := _times(listed):
            if cursor.newest is not None and times[-1] > cursor.newest:
                log.warning(
                    "gap: the service lists no older posts", since=cursor.newest, until=times[-1]
                )
            # A post dated in the future must not hide those that come after it.
            past = [created for created in times if created <= time.time()]
            cursor.newest = max([*past, cursor.newest or 0])
        fresh = [
            post for post in (*reversed(listed), *late, *changed) if _remember_if_new(cursor, post)
        ]
        for post_id in list(islice(cursor.seen, max(0, len(cursor.seen) - _REMEMBERED))):
            del cursor.seen[post_id]
        return fresh

    def close(self) -> None:
        self._session.close()

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        try:
            response = self._session.request(method, url, timeout=30, **options)
        except requests.RequestException as error:
            raise Unavailable(f"{url} is not answering ({type(error).__name__})") from error
        if response.status_code >= 500:
            raise Unavailable(f"{url} answered {response.status_code}")
        return response


def json_of(response: requests.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise Unavailable(
            f"{response.url} answered {response.status_code}, and not in JSON"
        ) from None


def _times(posts: list[Post | Deletion]) -> list[float]:
    return [post.created_utc for post in posts if isinstance(post, Post) and post.created_utc]


def _remember_if_new(cursor: Cursor, post: Post | Deletion) -> bool:
    state = REMOVED if isinstance(post, Deletion) and post.removed else DELETED
    if isinstance(post, Post):
        parts = [post.title, str(post.image_url), *post.images[1:], *filter(None, [post.body])]
        state = f"{zlib.crc32(' '.join(parts).encode()):x}"
    if cursor.seen.get(post.id) == state:
        return False
    cursor.seen[post.id] = state
    return True
