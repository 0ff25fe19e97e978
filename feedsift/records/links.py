"""Which links lead to a picture, and which post a permalink stands for."""

import re
from urllib.parse import unquote

from .reddit_names import bare_id

_EXTENSION = r"(?:jpe?g|png|gif|webp|avif|hei[cf]|bmp)"
_IMAGE = re.compile(
    rf"""https?://(?:
        i\.reddituploads\.com/\w
      | [^/]+/[^?#]*\.{_EXTENSION}(?::\w+|/revision/latest[^?#]*)?(?:[?#]|$)
      | [^?#]+\?(?:[^#]*[&;])?(?:format|fm)={_EXTENSION}(?:[&#]|$)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_IMGUR_PAGE = re.compile(
    r"https?://(?:[im]\.|www\.)?imgur\.com/(?:r/\w+/)?(\w{5,8})(?:\.gifv|\.mp4|/)?(?:[?#]|$)"
)
_REDDIT_VIEWER = re.compile(r"https?://(?:\w+\.)?reddit\.com/media\?url=([^&#]+)")
_WIKI_PAGE = re.compile(rf"(https?://[^/]+/wiki/)File:([^?#]+\.{_EXTENSION})$", re.IGNORECASE)
_REDDIT_PERMALINK = re.compile(
    r"(?:https?://)?(?:(?:[\w-]+\.)?reddit\.com)?(?:/(?:r|u|user)/[^/]+)?/(?:comments|gallery)/"
    r"([0-9a-z]+)|(?:https?://)?redd\.it/([0-9a-z]+)"
)
_BLUESKY_PERMALINK = re.compile(
    r"(?:(?:https?://)?bsky\.app/profile|at:/)/(did:[^/]+)/(?:app\.bsky\.feed\.)?post/([^/?#]+)"
)


def picture_at(url: object) -> str | None:
    """The address of the picture that this link shows, if its form says that it shows one."""
    if not isinstance(url, str):
        return None
    if match := _REDDIT_VIEWER.match(url):
        url = unquote(match[1])
    if match := _IMGUR_PAGE.match(url):
        return f"https://i.imgur.com/{match[1]}.jpg"
    if match := _WIKI_PAGE.match(url):
        return f"{match[1]}Special:FilePath/{match[2]}"
    return url if _IMAGE.match(url) else None


def id_from_reference(reference: str) -> str:
    """The id in an id, a `t3_` name, or a permalink of Reddit or Bluesky."""
    reference = reference.strip()
    if match := _REDDIT_PERMALINK.match(reference):
        return match[1] or match[2]
    if match := _BLUESKY_PERMALINK.match(reference):
        return f"bsky:{match[1]}:{match[2]}"
    return bare_id(reference)


def plain_permalink(permalink: str) -> str:
    """The same for a link with or without its scheme, `www.` and last slash."""
    host, slash, path = re.sub(r"(?i)^(?:https?://)?(?:www\.)?", "", permalink.strip()).partition(
        "/"
    )
    return f"{host.lower()}{slash}{path}".rstrip("/")
