"""Lemmy, through the v3 API that versions 0.19 and 1.0 both serve. It needs no key."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from feedsift.common.logs import log
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.records.links import picture_at
from feedsift.records.nested import get_list, get_path
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

from .polling import PolledSource, json_of
from .source import Cursor, valid_posts

_PAGE_SIZE = 50
# Lemmy 1.0 gives no cursor here, and answers every later page with its tenth.
_NUMBERED_PAGES = 10
_MAX_PAGES = 200
# With the listing and the moderation log, this stays under Lemmy's 180 requests a minute.
_LOOKUPS_PER_POLL = 8
# An id is taken before its post can be read, and Lemmy 1.0 calls a failed query "not found".
_LOOKUPS_PER_ID = 2
_MAX_MISSING_IDS = 10_000
_LISTINGS_NOT_FOUND = 3
# 0.19 reports its rate limit, and a database that is busy, with status 400.
_BUSY = ("rate_limit_error", "too_many_requests", "couldnt_get_posts", "unknown")


class Lemmy(PolledSource):
    def __init__(self, settings: Settings, community: str | None) -> None:
        address = (
            settings.lemmy_url if "://" in settings.lemmy_url else f"https://{settings.lemmy_url}"
        )
        self._api = f"{address.rstrip('/')}/api/v3"
        self._host = urlsplit(address).netloc
        self._community = community
        self._community_id: object = None
        self._listings_not_found = 0
        super().__init__(
            f"lemmy-{self._host}-{community or 'all'}", "feedsift", settings.poll_seconds
        )

    def pages(self) -> Iterator[list[Post | Deletion]]:
        query = {
            "sort": "New",
            "type_": "All",
            "show_nsfw": "true",
            "community_name": self._community,
            "limit": _PAGE_SIZE,
        }
        place: dict[str, Any] = {}
        for number in range(1, _MAX_PAGES + 1):
            answer = self._get("post/list", query | place)
            if "error" in answer or "posts" not in answer:
                raise self._listing_error(answer.get("error"))
            views = get_list(answer, "posts")
            self._community_id = get_path(views, 0, "community", "id") or self._community_id
            yield self._posts(views)
            cursor = answer.get("next_page")
            if len(views) < _PAGE_SIZE or (not cursor and number >= _NUMBERED_PAGES):
                return
            place = {"page_cursor": cursor} if cursor else {"page": number + 1}

    def changes(self, cursor: Cursor) -> list[Post | Deletion]:
        """The moderation log of 0.19 tells of removals. Nothing tells of an author's deletion."""
        query = {"type_": "ModRemovePost", "limit": _PAGE_SIZE}
        return self._posts(get_list(self._get("modlog", query, optional=True), "removed_posts"))

    def late_posts(self, cursor: Cursor, listed: list[Post | Deletion]) -> list[Post | Deletion]:
        """Looks up the ids that no listing showed.

        Lemmy lists posts by the time at their origin, so one that federates late lies pages back.
        Its id, which this instance gave it on arrival, is still among the newest.
        """
        numbers = [post.id.rpartition(":")[2] for post in listed]
        _note_missing_ids(cursor, {int(number) for number in numbers if number.isdecimal()})
        if cursor.highest_id is None:
            return []
        views = []
        # What cannot be looked up now stays in the cursor, for a later poll.
        with suppress(Unavailable):
            lookups = _LOOKUPS_PER_POLL
            # At most half, so that the missing ids get their turn.
            while lookups > _LOOKUPS_PER_POLL // 2:
                lookups -= 1
                if not (view := self._look_up(cursor.highest_id + 1)):
                    break
                cursor.highest_id += 1
                views.append(view)
            for post_id in [*cursor.missing_ids][:lookups]:
                view = self._look_up(post_id)
                lookups_left = cursor.missing_ids.pop(post_id) - 1
                if view:
                    views.append(view)
                elif lookups_left:
                    cursor.missing_ids[post_id] = lookups_left
        return self._posts([view for view in views if self._is_followed(view)])

    def _look_up(self, post_id: int) -> Any:
        return self._get("post", {"id": post_id}, optional=True).get("post_view")

    def _is_followed(self, view: Any) -> bool:
        return not self._community or get_path(view, "community", "id") == self._community_id

    def _listing_error(self, error: object) -> FeedsiftError:
        """Lemmy 1.0 says `not_found` both for a misspelled community and for a failed query."""
        message = f"{self._api} lists no posts: {str(error)[:200]}"
        if error == "not_found":
            self._listings_not_found += 1
            if not self._community or self._listings_not_found <= _LISTINGS_NOT_FOUND:
                return Unavailable(message)
        return FeedsiftError(message)

    def _get(self, path: str, query: dict[str, Any], *, optional: bool = False) -> dict[str, Any]:
        """With `optional`, an error that says that there is no such thing gives an empty answer."""
        response = self.request("GET", f"{self._api}/{path}", params=query)
        if optional and not response.ok and response.status_code not in (400, 429):
            return {}
        answer = json_of(response)
        if response.status_code == 429 or get_path(answer, "error") in _BUSY:
            raise Unavailable(f"{self._host} is busy: {get_path(answer, 'error')}")
        return answer if isinstance(answer, dict) else {}

    def _posts(self, views: list[Any]) -> list[Post | Deletion]:
        return list(valid_posts(map(self._fields, views)))

    def _fields(self, view: Any) -> dict[str, Any]:
        post = get_path(view, "post")
        link, thumbnail = get_path(post, "url"), get_path(post, "thumbnail_url")
        is_image = str(get_path(post, "url_content_type")).startswith("image/")
        full_image = link if is_image else picture_at(link)
        return {
            "id": f"lemmy:{self._host}:{get_path(post, 'id')}",
            "deleted": get_path(post, "deleted"),
            "removed": get_path(post, "removed") and not get_path(post, "deleted"),
            "title": get_path(post, "name"),
            "body": get_path(post, "body"),
            "link": link,
            "author": _handle(get_path(view, "creator")),
            "image_url": thumbnail or full_image,
            "image_fallback": full_image if thumbnail not in (None, full_image) else None,
            "created_utc": get_path(post, "published"),
            "subreddit": get_path(view, "community", "name"),
            "permalink": get_path(post, "ap_id"),
        }


def _handle(person: Any) -> str | None:
    """`name@instance`, since a name alone can be taken again on any other instance."""
    address = get_path(person, "actor_id") or get_path(person, "ap_id")
    instance = re.match(r"https?://([^/]+)", str(address))
    return instance and f"{get_path(person, 'name')}@{instance[1]}"


def _note_missing_ids(cursor: Cursor, listed: set[int]) -> None:
    """Adds the ids that the listing has passed over. A new cursor starts from now."""
    if not listed:
        return
    before = max(listed) if cursor.highest_id is None else cursor.highest_id
    cursor.highest_id = highest = max(before, *listed)
    first = max(before + 1, highest - _MAX_MISSING_IDS)
    missing = cursor.missing_ids | dict.fromkeys(range(first, highest), _LOOKUPS_PER_ID)
    unlisted = [(post_id, left) for post_id, left in missing.items() if post_id not in listed]
    cursor.missing_ids = dict(unlisted[-_MAX_MISSING_IDS:])
    if dropped := first - (before + 1) + len(unlisted) - len(cursor.missing_ids):
        log.warning("gap: too many ids to look up, so a late post may be missed", ids=dropped)


open_source = Lemmy
