"""Finds the decided post that another copies: the same picture, and nearly the same words."""

from collections.abc import Sequence
from hashlib import blake2b

from feedsift.records.bank_entry import Entry
from feedsift.records.match import Match
from feedsift.records.post import Post
from feedsift.records.verdict import JudgedPost

from .banks import Banks
from .threads import off_the_loop
from .wording import TELLING_WORDS, wording_of

# Of the decided posts with these words, only so many have their pictures compared.
_MOST_COMPARED = 8
# More than a bank asks for: a doctored version of a cleared picture must not be cleared with it.
_LEAST_AGREEMENT = 0.75


def candidates_for(
    post: Post | JudgedPost, post_id: str, banks: Banks
) -> list[tuple[Entry, float]]:
    """The decided posts that this is a copy of, if the first picture is the same too."""
    if not banks.decided.wordings:
        return []
    wording = wording_of(post.title, post.body)
    keys = banks.decided.alike(wording)[: 8 * _MOST_COMPARED]
    pairs = [(entry, score) for key, score in keys if (entry := banks.get(key))]
    pairs = [pair for pair in pairs if may_be_copy(post, post_id, wording, pair[0])]
    return sorted(pairs, key=lambda pair: pair[0].image_urls != post.images)[:_MOST_COMPARED]


def may_be_copy(post: Post | JudgedPost, post_id: str, wording: str, decided: Entry) -> bool:
    """Only first pictures are compared, so any others must have the same addresses."""
    if len(post.images) != len(decided.image_urls) or post.images[1:] != decided.image_urls[1:]:
        return False
    return bool(post.images) or post_id == decided.id or len(wording.split()) >= TELLING_WORDS


async def first_copy(
    post: Post | JudgedPost, candidates: Sequence[tuple[Entry, float]], jpeg: bytes | None
) -> Match | None:
    """`jpeg` is the post's first picture, if it could be had."""
    view = None
    for entry, score in candidates:
        if entry.image_urls == post.images:
            return as_copy(entry, score)
        if jpeg:
            from .pictures import same_picture
            from .views import View

            view = view or View(jpeg)
            if await off_the_loop(same_picture, view, entry) >= _LEAST_AGREEMENT:
                return as_copy(entry, score)
    return None


def as_copy(decided: Entry, score: float) -> Match:
    return Match(
        bank=decided.bank,
        entry=decided.id,
        kind="copy",
        score=round(score, 3),
        rating=decided.rating,
    )


def group_of(post: Post, matches: Sequence[Match]) -> str | None:
    """Queued posts with the same name here are shown, and decided, as one.

    That is all those with one known picture, or else those with the same words and addresses.
    """
    wording = wording_of(post.title, post.body)
    known = next((match for match in matches if match.kind == "image" and match.accuses), None)
    if not (known or post.images or len(wording.split()) >= TELLING_WORDS):
        return None
    parts = (known.bank, known.entry) if known else (wording, *post.images)
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()
