"""What is particular to submissions as Reddit's API and the dumps give them."""

import re
from typing import Any

from .nested import get_list, get_path

# The smallest rendition whose shorter side has this many pixels is enough for the models.
ENOUGH_PIXELS = 224

_FULLNAME = re.compile(r"t3_([0-9a-z]+)")
_PERMALINK = re.compile(
    r"(?:https?://)?(?:(?:[\w-]+\.)?reddit\.com)?(?:/(?:r|u|user)/[^/]+)?/(?:comments|gallery)/"
    r"([0-9a-z]+)|(?:https?://)?redd\.it/([0-9a-z]+)"
)
_DIRECT_IMAGE = re.compile(r"https?://[^/]+/[^?#]*\.(?:jpe?g|png|gif|webp|avif)(?:[?#]|$)", re.I)
_IMGUR_PAGE = re.compile(
    r"https?://(?:[im]\.|www\.)?imgur\.com/(\w{5,8})(?:\.gifv|\.mp4)?(?:[?#]|$)"
)


def bare_id(name: str) -> str:
    """`t3_abc` and `abc` are the same post."""
    match = _FULLNAME.fullmatch(name)
    return match[1] if match else name


def bare_subreddit(name: str) -> str:
    """`/r/pics`, `r/pics` and `pics` are the same subreddit."""
    return re.sub(r"^/?(?:[rR]/)?", "", name)


def id_from_reference(reference: str) -> str:
    """The id in an id, a `t3_` name or a permalink."""
    match = _PERMALINK.match(reference.strip())
    return (match[1] or match[2]) if match else bare_id(reference.strip())


def is_deleted(fields: dict[str, Any]) -> bool:
    """Whether the post was deleted or removed. One whose author left is still shown."""
    return (
        fields.get("deleted") is True
        or bool(fields.get("removed_by_category"))
        or fields.get("selftext") in ("[deleted]", "[removed]")
        or fields.get("title") in ("[deleted by user]", "[ Removed by Reddit ]")
    )


def image_url(fields: dict[str, Any], max_length: int) -> str | None:
    """The picture that a reader of this submission sees first, if there is one."""
    if fields.get("is_self") is True:
        return None
    # A crosspost's gallery is in its parent.
    for submission in (fields, get_path(fields, "crosspost_parent_list", 0)):
        if get_path(submission, "is_self") is True:
            return None
        url = (
            _gallery(submission)
            or _preview(submission)
            or direct_link(get_path(submission, "url"))
            or direct_link(get_path(submission, "media", "oembed", "thumbnail_url"))
        )
        if url and len(url) <= max_length:
            # Without `raw_json=1` Reddit escapes this, which breaks a preview's signature.
            return url.replace("&amp;", "&")
    return None


def _gallery(submission: object) -> str | None:
    pictures = get_path(submission, "media_metadata")
    order = [get_path(item, "media_id") for item in get_list(submission, "gallery_data", "items")]
    # Some galleries have lost their order, but not their pictures.
    for media_id in order or (pictures if isinstance(pictures, dict) else ()):
        media = get_path(pictures, str(media_id))
        if url := _rendition([*get_list(media, "p"), get_path(media, "s")], "u", "x", "y"):
            return url
    return None


def _preview(submission: object) -> str | None:
    image = get_path(submission, "preview", "images", 0)
    renditions = [*get_list(image, "resolutions"), get_path(image, "source")]
    return _rendition(renditions, "url", "width", "height")


def direct_link(url: object) -> str | None:
    if not isinstance(url, str):
        return None
    if match := _IMGUR_PAGE.match(url):
        return f"https://i.imgur.com/{match[1]}.jpg"
    return url if _DIRECT_IMAGE.match(url) else None


def _rendition(renditions: list[Any], url: str, width: str, height: str) -> str | None:
    sized: list[tuple[int, str]] = sorted(
        (min(r[width], r[height]), r[url])
        for r in renditions
        if [type(get_path(r, key)) for key in (url, width, height)] == [str, int, int]
    )
    if not sized:
        return None
    return next((link for side, link in sized if side >= ENOUGH_PIXELS), sized[-1][1])
