"""Pads titles with everyday ones in training, so that padding a fake hides nothing."""

import numpy as np
from numpy.typing import NDArray

from feedsift.text.tokenizing import MAX_TOKENS

Tokens = NDArray[np.int32]

# The share of fakes that a new model sees padded. A trained one flags about as many.
FAKE_SHARE = 0.3
# The share of ordinary posts that an epoch shows padded. Without them, padding would be proof of
# a fake. It is low, since padding is a little suspicious.
ORDINARY_SHARE = 0.15
# Longer everyday titles are not used as filler.
MOST_TOKENS = 20
_TITLES = (1, 1, 1, 2)
_IN_FRONT = 0.8
_LENGTH_BANDS = 16


def padded(
    titles: list[Tokens], everyday: list[Tokens], random: np.random.Generator
) -> list[Tokens]:
    """Pads one batch from `everyday`, which is sorted by length. No title is cut off.

    All get about as much filler, because a batch costs as much as its longest title.
    """
    band = max(1, len(everyday) // _LENGTH_BANDS)
    starts = random.integers(len(everyday) - band + 1, size=random.choice(_TITLES))

    def pad(title: Tokens) -> Tokens:
        # Every title starts and ends with a special token.
        chosen = [everyday[start + random.integers(band)][1:-1] for start in starts]
        filler = np.concatenate(chosen)[: MAX_TOKENS - len(title)]
        return np.insert(title, 1 if random.random() < _IN_FRONT else len(title) - 1, filler)

    return [pad(title) for title in titles]
