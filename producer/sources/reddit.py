"""Reddit's API, with an application's own OAuth key."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.records.nested import get_list, get_path
from feedsift.records.post import Deletion, Post
from feedsift.records.reddit_names import bare_subreddit
from feedsift.settings import Settings

from .polling import DELETED, PolledSource, json_of
from .source import Cursor, valid_posts

_PAGE_SIZE = 100
_MAX_PAGES = 10


class Reddit(PolledSource):
    def __init__(self, settings: Settings, community: str | None) -> None:
        self._subreddits = bare_subreddit(community or "all")
        if not re.fullmatch(r"[\w+-]+", self._subreddits):
            raise FeedsiftError("--community must be subreddits, such as pics or pics+news")
        if not settings.reddit_client_id or not settings.reddit_client_secret:
            raise FeedsiftError(
                "Reddit needs FEEDSIFT_REDDIT_CLIENT_ID and FEEDSIFT_REDDIT_CLIENT_SECRET. "
                "`feedsift produce lemmy` needs no key."
            )
        super().__init__(f"reddit-{self._subreddits}", _user_agent(settings), settings.poll_seconds)
        self._settings = settings
        self._key = (settings.reddit_client_id, settings.reddit_client_secret.get_secret_value())
        self._token, self._token_ends_at = "", 0.0
        self._next_request_at = 0.0
        self._to_check: list[str] = []

    def pages(self) -> Iterator[list[Post | Deletion]]:
        # `before` would list nothing once its post is deleted, so we page back from the top.
        after = None
        for _ in range(_MAX_PAGES):
            listing = self._get(f"r/{self._subreddits}/new", limit=_PAGE_SIZE, after=after)
            yield _posts(listing)
            if not (after := get_path(listing, "data", "after")):
                return

    def changes(self, cursor: Cursor) -> list[Post | Deletion]:
        """Looks up the next hundred earlier posts, since Reddit announces no deletions."""
        if not self._to_check:
            self._to_check = [post_id for post_id, state in cursor.seen.items() if state != DELETED]
        names = ",".join(f"t3_{post_id}" for post_id in self._to_check[-_PAGE_SIZE:])
        posts = _posts(self._get("api/info", id=names)) if names else []
        del self._to_check[-_PAGE_SIZE:]
        return posts

    def _get(self, path: str, **query: Any) -> Any:
        if time.monotonic() >= self._token_ends_at:
            self._log_in()
        time.sleep(max(0, self._next_request_at - time.monotonic()))
        response = self.request(
            "GET",
            f"{self._settings.reddit_api_url}/{path}",
            params=query | {"raw_json": 1},
            headers={"Authorization": f"bearer {self._token}"},
            allow_redirects=False,
        )
        with suppress(KeyError, ValueError):
            # Spreads the requests that are left over the rest of the period.
            left, seconds = (
                float(response.headers[f"x-ratelimit-{n}"]) for n in ("remaining", "reset")
            )
            self._next_request_at = time.monotonic() + min(600, seconds / max(left, 1))
        if response.status_code == 401:
            self._token_ends_at = 0
        if response.status_code in (401, 408, 429):
            raise Unavailable(f"Reddit answered {response.status_code}")
        if response.status_code != 200:
            raise FeedsiftError(
                f"Reddit answered {response.status_code} for {path}: "
                "the subreddit is private, banned or misspelled, or this key has no access"
            )
        return json_of(response)

    def _log_in(self) -> None:
        grant = {"grant_type": "client_credentials"}
        response = self.request("POST", self._settings.reddit_token_url, auth=self._key, data=grant)
        if response.status_code == 429:
            raise Unavailable("Reddit answered 429")
        # A refusal can also come with status 200.
        if not response.ok or not get_path(answer := json_of(response), "access_token"):
            raise FeedsiftError("Reddit refused FEEDSIFT_REDDIT_CLIENT_ID and its secret")
        self._token = answer["access_token"]
        self._token_ends_at = time.monotonic() + float(answer.get("expires_in") or 3600) - 60


def _user_agent(settings: Settings) -> str:
    """Reddit asks for `platform:app:version (by /u/name)`, and throttles clients without it."""
    agent = settings.reddit_user_agent
    if not agent and settings.reddit_username:
        name = settings.reddit_username.rpartition("/")[2]
        agent = f"server:feedsift:{version('feedsift')} (by /u/{name})"
    if not agent or not re.fullmatch(r"[^:]+:[^:]+:\S+ \(by /?u/[\w-]+\)", agent):
        raise FeedsiftError(
            "Reddit wants to know who runs this: set FEEDSIFT_REDDIT_USERNAME to your account. A "
            "FEEDSIFT_REDDIT_USER_AGENT must have the form `platform:app:version (by /u/name)`."
        )
    return agent


def _posts(listing: Any) -> list[Post | Deletion]:
    children = (get_path(child, "data") for child in get_list(listing, "data", "children"))
    return list(valid_posts(child for child in children if isinstance(child, dict)))


open_source = Reddit
