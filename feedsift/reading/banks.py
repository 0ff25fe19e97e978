"""Reads bank files, folders of pictures, ClaimReview feeds and Google's Fact Check answers."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from feedsift.common.image_folder import EXTENSIONS
from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.nested import get_list, get_path

from .json_rows import document_rows, is_document, line_rows
from .text import bounded_lines, open_text

_FEED = re.compile(r'\s*\{[^\[]*?"(dataFeedElement|claims)"\s*:\s*\[')
_BANK_FIELDS = ("id", "claim", "title", "image", "rating", "url")


class Item(NamedTuple):
    """Where it is in its source, and the fields of a bank file or the reason why it has none."""

    place: str
    fields: dict[str, Any] | BadPost
    # A relative `image` is in this folder.
    folder: Path = Path()


def read_bank(path: Path, encoding: str | None = None) -> Iterator[Item]:
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.suffix[1:].lower() in EXTENSIONS and not file.name.startswith("."):
                name = file.relative_to(path).as_posix()
                yield Item(str(file), {"id": name, "image": name}, path)
        return
    with open_text(path, encoding) as (text, start):
        if not (feed := _FEED.match(start)):
            rows = document_rows(text) if is_document(start) else line_rows(bounded_lines(text))
            for line, fields in rows:
                if isinstance(fields, dict):
                    fields = {k.lower(): v for k, v in fields.items() if k.lower() in _BANK_FIELDS}
                yield Item(f"{path}, line {line}", fields, path.parent)
            return
        # Such a feed is one document of hundreds of megabytes, so it is parsed as a stream.
        reviews = _of_google if feed[1] == "claims" else _of_claim_review
        try:
            for number, element in enumerate(ijson.items(text.buffer, f"{feed[1]}.item"), 1):
                yield from (Item(f"{path}, item {number}", fields) for fields in reviews(element))
        except ijson.JSONError as error:
            raise FeedsiftError(f"{path} is damaged or cut short: {str(error)[:100]}") from None


def _of_google(claim: Any) -> Iterator[dict[str, Any]]:
    for review in get_list(claim, "claimReview"):
        title, rating, url = (get_path(review, name) for name in ("title", "textualRating", "url"))
        yield from _fact_check(get_path(claim, "text"), title, rating, url)


def _of_claim_review(element: Any) -> Iterator[dict[str, Any]]:
    for review in get_list(element, "item"):
        rating = _rating(get_path(review, "reviewRating"))
        yield from _fact_check(
            get_path(review, "claimReviewed"), None, rating, get_path(review, "url")
        )


def _rating(rating: Any) -> Any:
    """Without a name, only the best number on the publisher's scale means true."""
    if name := get_path(rating, "alternateName"):
        return name
    value, best = (get_path(rating, name) for name in ("ratingValue", "bestRating"))
    if value is None or best is None:
        return None
    return "true" if str(value) == str(best) else f"{value} of {best}"


def _fact_check(claim: Any, title: Any, rating: Any, url: Any) -> Iterator[dict[str, Any]]:
    """One page may check several claims, so the id comes from both."""
    if isinstance(claim, str) and claim.strip():
        digest = blake2b(repr((url, claim)).encode(), digest_size=8).hexdigest()
        yield {"id": digest, "claim": claim, "title": title, "rating": rating, "url": url}
