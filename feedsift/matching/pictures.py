"""Finds the known pictures that a post's picture repeats, or whose text repeats a claim."""

from functools import lru_cache

from feedsift.inference.matcher import MatcherNetworks
from feedsift.records.bank_entry import Entry

from .alignment import SAME_PICTURE, agreement
from .banks import Banks
from .threads import off_the_loop
from .views import View

_CANDIDATES = 3
# Few unrelated photos get past this to the costly comparison.
_LEAST_COSINE = 0.55


# A viral picture is compared many times, and its keypoints are half of that work.
@lru_cache(16)
def _known(jpeg: bytes) -> View:
    return View(jpeg)


async def find_pictures(
    view: View, banks: Banks, networks: MatcherNetworks
) -> list[tuple[Entry, float]]:
    """Entries with the share of the picture that agrees."""
    square = await off_the_loop(view.square, networks.card.picture_size)
    vector = await networks.of_pixels("picture", square)

    def verified() -> list[tuple[Entry, float]]:
        nearest = banks.pictures.nearest(vector, _CANDIDATES, _LEAST_COSINE)
        entries = filter(None, (banks.get(key) for key, _ in nearest))
        return [(entry, score) for entry in entries if (score := same_picture(view, entry))]

    return await off_the_loop(verified)


def same_picture(view: View, entry: Entry) -> float:
    """The share of the two that agrees, or 0 if they are not the same. It takes tens of ms."""
    score = agreement(view, _known(entry.picture)) if entry.picture else 0
    return score if score >= SAME_PICTURE else 0
