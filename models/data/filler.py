"""Pads titles with everyday ones in training, so that padding a fake hides nothing."""

import numpy as np
from numpy.typing import NDArray

from feedsift.text.tokenizing import MAX_TOKENS

Tokens = NDArray[np.int32]

# The share of labelled posts that an epoch shows padded, and of ordinary posts. Without the
# second, a long title would be proof of a fake. It is lower, since padding is a little suspicious.
LABELLED_SHARE, ORDINARY_SHARE = 0.4, 0.2
# Longer everyday titles are not used as filler.
MOST_TOKENS = 20
_TITLES = (1, 1, 1, 2, 3)
_IN_FRONT = 0.75


def padded(title: Tokens, everyday: list[Tokens], random: np.random.Generator) -> Tokens:
    """Each of these starts and ends with a special token. Nothing of `title` is cut off."""
    chosen = (everyday[random.integers(len(everyday))] for _ in range(random.choice(_TITLES)))
    filler = np.concatenate([each[1:-1] for each in chosen])[: MAX_TOKENS - len(title)]
    return np.insert(title, 1 if random.random() < _IN_FRONT else len(title) - 1, filler)
