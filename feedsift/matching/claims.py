"""Finds the fact-checked claims that a text repeats."""

import asyncio
import math
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedsift.inference.matcher import MatcherNetworks
from feedsift.records.bank_entry import Entry
from feedsift.text.windows import MAX_WINDOWS, windows_of

from .banks import Banks
from .threads import off_the_loop

# The most that a post's kind of text adds to a score, or takes away. A plain repeat always matches.
MOST_PRIOR = 0.15
_CANDIDATES = 8
_LEAST_COSINE = 0.45
_LEAST_WORDS = 3
# A vocabulary lists its tokens from the commonest on. Those before this place count for nothing.
_COMMON_TOKENS = 2100


class Candidate(NamedTuple):
    entry: Entry
    cosine: float
    # Grows with the rare words, names and numbers that the two texts share.
    overlap: float


async def find_claims(
    texts: Iterable[str], banks: Banks, networks: MatcherNetworks
) -> list[tuple[Entry, float]]:
    """Entries with their scores. One may come twice, for different parts of the text."""
    scoring, scored = networks.card.claim_scoring, []
    windows = windows_for_claims(texts)
    for vector, candidates in await asyncio.gather(
        *(candidates_of(w, banks, networks) for w in windows)
    ):
        prior = (
            MOST_PRIOR * math.tanh(vector @ scoring.prior) if candidates and scoring.prior else 0
        )
        scored += [
            (c.entry, c.cosine + scoring.overlap_weight * c.overlap + prior) for c in candidates
        ]
    return [(entry, score) for entry, score in scored if score >= scoring.threshold]


def windows_for_claims(texts: Iterable[str]) -> list[str]:
    windows = (window for text in texts for window in islice(windows_of(text), MAX_WINDOWS))
    return [w for w in windows if len(w.split()) >= _LEAST_WORDS or not w.isascii()]


async def candidates_of(
    text: str, banks: Banks, networks: MatcherNetworks
) -> tuple[NDArray[Any], list[Candidate]]:
    """The text's vector, and the claims that are near it."""
    vector = await networks.of_ids(ids := networks.tokenize(text))
    candidates = []
    for key, cosine in await off_the_loop(banks.claims.nearest, vector, _CANDIDATES, _LEAST_COSINE):
        if entry := banks.get(key):
            shared = np.intersect1d(ids, networks.tokenize(entry.text))
            rarity = np.log1p((shared - _COMMON_TOKENS).clip(0) / 100).sum()
            candidates.append(Candidate(entry, cosine, math.log1p(rarity)))
    return vector, candidates
