"""Jetstream's events as posts and deletions."""

from typing import Any
from urllib.parse import quote

from feedsift.records.nested import get_list, get_path
from feedsift.records.post import MAX_TITLE_CHARS

COLLECTION = "app.bsky.feed.post"


def is_wanted(event: Any) -> bool:
    return get_path(event, "commit", "collection") == COLLECTION or _is_account_deletion(event)


def fields_of(event: Any) -> dict[str, Any] | None:
    """None for a reply, and for a post that shows nothing of its own."""
    author, commit = get_path(event, "did"), get_path(event, "commit")
    if _is_account_deletion(event):
        return {"deleted_author": author}
    key, record = get_path(commit, "rkey"), get_path(commit, "record")
    post_id = f"bsky:{author}:{key}"
    if get_path(commit, "operation") == "delete":
        return {"id": post_id, "deleted": True}
    embed = get_path(record, "embed")
    # A quote keeps its own pictures one level down.
    if isinstance(get_path(embed, "media"), dict):
        embed = embed["media"]
    pictures = [*get_list(embed, "images"), *get_list(embed, "items")]
    card = get_path(embed, "external")
    candidates = [get_path(record, "text"), get_path(card, "title"), get_path(card, "description")]
    candidates += [get_path(described, "alt") for described in (*pictures, embed)]
    texts = [*dict.fromkeys(text for text in candidates if isinstance(text, str) and text.strip())]
    images = _image_urls(str(author), embed, pictures)
    if get_path(record, "reply") or not (texts or images):
        return None
    # Alt text may be longer than a title can be.
    has_title = bool(texts) and len(texts[0]) <= MAX_TITLE_CHARS
    return {
        "id": post_id,
        "title": texts.pop(0) if has_title else None,
        "body": "\n\n".join(texts),
        "images": images,
        "link": get_path(card, "uri") or _first_link(record),
        "author": author,
        "cid": get_path(commit, "cid"),
        "created_utc": event["time_us"] / 1e6,
        "permalink": f"https://bsky.app/profile/{author}/post/{key}",
    }


def _is_account_deletion(event: Any) -> bool:
    """An account that is deactivated or taken down may come back with its posts."""
    return bool(get_path(event, "account", "status") == "deleted")


def _image_urls(author: str, embed: Any, pictures: list[Any]) -> list[str]:
    if video := _blob_id(get_path(embed, "video")):
        return [f"https://video.bsky.app/watch/{quote(author, safe='')}/{video}/thumbnail.jpg"]
    blobs = [get_path(picture, "image") for picture in pictures]
    return [
        f"https://cdn.bsky.app/img/feed_thumbnail/plain/{quote(author, safe=':')}/{blob}@jpeg"
        for blob in map(_blob_id, [*blobs, get_path(embed, "external", "thumb")])
        if blob
    ]


def _blob_id(blob: Any) -> str | None:
    found = get_path(blob, "ref", "$link") or get_path(blob, "cid")
    return found if isinstance(found, str) and found.isalnum() else None


def _first_link(record: Any) -> Any:
    features = (one for facet in get_list(record, "facets") for one in get_list(facet, "features"))
    return next(filter(None, (get_path(feature, "uri") for feature in features)), None)
