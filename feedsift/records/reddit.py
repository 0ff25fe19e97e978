"""What is particular to submissions as Reddit's API and the dumps give them."""

from typing import Any

from .links import picture_at
from .nested import get_list, get_path, is_true

# The smallest rendition whose shorter side has this many pixels is enough for the models.
ENOUGH_PIXELS = 224
DELETED_AUTHOR = "[deleted]"
GONE_BODIES = ("[deleted]", "[removed]")

_GONE_TITLES = ("[deleted by user]", "[ Removed by Reddit ]")
_PICTURE_FIELDS = {"url", "preview", "media", "media_metadata", "crosspost_parent_list"}
# Any other value may be an export's way to write that there is none.
_REMOVERS = (
    "anti_evil_ops",
    "author",
    "automod_filtered",
    "community_ops",
    "content_takedown",
    "copyright_takedown",
    "deleted",
    "legal_operations",
    "moderator",
    "reddit",
)


def is_removed(fields: dict[str, Any]) -> bool:
    """Whether Reddit no longer shows the post. One whose author left is still shown."""
    if fields.get("removed_by_category") in _REMOVERS:
        return True
    # An author can type these words, so they count only beside a sign that Reddit alone can set.
    says_so = fields.get("selftext") in GONE_BODIES or fields.get("title") in _GONE_TITLES
    return says_so and (
        fields.get("author") == DELETED_AUTHOR
        or str(fields.get("is_robot_indexable")).lower() == "false"
    )


def is_taken_down(fields: dict[str, Any]) -> bool:
    """Whether someone other than its author removed it."""
    remover = fields.get("removed_by_category")
    return remover in _REMOVERS and remover not in ("author", "deleted")


def link(fields: dict[str, Any]) -> object:
    """A text post's `url` is its own page."""
    return None if is_true(fields.get("is_self")) else fields.get("url")


def images(fields: dict[str, Any]) -> list[str]:
    """The pictures that a reader of this submission sees, in their order."""
    if _PICTURE_FIELDS.isdisjoint(fields):
        return []
    # A crosspost's gallery is in its parent.
    for submission in (fields, get_path(fields, "crosspost_parent_list", 0)):
        if is_true(get_path(submission, "is_self")):
            break
        if urls := _gallery(submission) or _single(submission):
            # Without `raw_json=1` Reddit escapes this, which breaks a preview's signature.
            return [url.replace("&amp;", "&") for url in urls]
    return []


def _gallery(submission: object) -> list[str]:
    pictures = get_path(submission, "media_metadata")
    order = [get_path(item, "media_id") for item in get_list(submission, "gallery_data", "items")]
    urls = []
    # Some galleries have lost their order, but not their pictures.
    for media_id in order or (pictures if isinstance(pictures, dict) else ()):
        media = get_path(pictures, str(media_id))
        if url := _rendition([*get_list(media, "p"), get_path(media, "s")], "u", "x", "y"):
            urls.append(url)
    return urls


def _single(submission: object) -> list[str]:
    image = get_path(submission, "preview", "images", 0)
    renditions = [*get_list(image, "resolutions"), get_path(image, "source")]
    url = (
        _rendition(renditions, "url", "width", "height")
        or picture_at(get_path(submission, "url"))
        or picture_at(get_path(submission, "media", "oembed", "thumbnail_url"))
    )
    return [url] if url else []


def _rendition(renditions: list[Any], url: str, width: str, height: str) -> str | None:
    sized: list[tuple[int, str]] = sorted(
        (min(r[width], r[height]), r[url])
        for r in renditions
        if [type(get_path(r, key)) for key in (url, width, height)] == [str, int, int]
    )
    if not sized:
        return None
    return next((link for side, link in sized if side >= ENOUGH_PIXELS), sized[-1][1])
