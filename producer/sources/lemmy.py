"""Lemmy, through the v3 API that versions 0.19 and 1.0 both serve. It needs no key."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.records.nested import get_list, get_path
from feedsift.records.post import Deletion, Post
from feedsift.records.reddit import direct_link
from feedsift.settings import Settings

from .polling import PolledSource, json_of
from .source import Cursor, valid_posts

_PAGE_SIZE = 50
# Lemmy 1.0 gives no cursor here, and answers every later page with its tenth.
_NUMBERED_PAGES = 10
_MAX_PAGES = 200


class Lemmy(PolledSource):
    def __init__(self, settings: Settings, community: str | None) -> None:
        address = (
            settings.lemmy_url if "://" in settings.lemmy_url else f"https://{settings.lemmy_url}"
        )
        self._api = f"{address.rstrip('/')}/api/v3"
        self._host = urlsplit(address).netloc
        self._community = community
        super().__init__(
            f"lemmy-{self._host}-{community or 'all'}", "feedsift", settings.poll_seconds
        )

    def pages(self) -> Iterator[list[Post | Deletion]]:
        query = {
            "sort": "New",
            "type_": "All",
            "show_nsfw": "true",
            "community_name": self._community,
        }
        place: dict[str, Any] = {}
        for number in range(1, _MAX_PAGES + 1):
            answer = self._get("post/list", query | place)
            if "error" in answer or "posts" not in answer:
                raise FeedsiftError(f"{self._api} lists no posts: {str(answer.get('error'))[:200]}")
            yield self._posts(views := get_list(answer, "posts"))
            cursor = answer.get("next_page")
            if len(views) < _PAGE_SIZE or (not cursor and number >= _NUMBERED_PAGES):
                return
            place = {"page_cursor": cursor} if cursor else {"page": number + 1}

    def changes(self, cursor: Cursor) -> list[Post | Deletion]:
        """The moderation log of 0.19 tells of removals. Nothing tells of an author's deletion."""
        answer = self._get("modlog", {"type_": "ModRemovePost"}, optional=True)
        return self._posts(get_list(answer, "removed_posts"))

    def _get(self, path: str, query: dict[str, Any], *, optional: bool = False) -> dict[str, Any]:
        response = self.request("GET", f"{self._api}/{path}", params=query | {"limit": _PAGE_SIZE})
        if optional and not response.ok:
            return {}
        answer = json_of(response)
        # 0.19 reports its rate limit, and a database that is busy, with status 400.
        if response.status_code == 429 or get_path(answer, "error") in (
            "rate_limit_error",
            "couldnt_get_posts",
            "unknown",
        ):
            raise Unavailable(f"{self._host} is busy: {get_path(answer, 'error')}")
        return answer if isinstance(answer, dict) else {}

    def _posts(self, views: list[Any]) -> list[Post | Deletion]:
        return list(valid_posts(map(self._fields, views)))

    def _fields(self, view: Any) -> dict[str, Any]:
        post = get_path(view, "post")
        is_image = str(get_path(post, "url_content_type")).startswith("image/")
        link = get_path(post, "url") if is_image else direct_link(get_path(post, "url"))
        return {
            "id": f"lemmy:{self._host}:{get_path(post, 'id')}",
            "deleted": bool(get_path(post, "deleted") or get_path(post, "removed")),
            "title": get_path(post, "name"),
            "image_url": get_path(post, "thumbnail_url") or link,
            "created_utc": get_path(post, "published"),
            "subreddit": get_path(view, "community", "name"),
            "permalink": get_path(post, "ap_id"),
        }


open_source = Lemmy
