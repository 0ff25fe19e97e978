"""The networks that matching needs, for single texts and pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedsift.text.cleaning import readable_text
from feedsift.text.tokenizing import TitleTokenizer

from .card import MatcherCard, Part
from .collating import Collator, SameShapeCollator, TitleCollator
from .engine import Engine
from .graphs import Graphs

_SMALLEST_SIDE = 32


class MatcherNetworks(Graphs[MatcherCard]):
    def __init__(self, engine: Engine, card: MatcherCard, batch_size: int) -> None:
        self.tokenize = TitleTokenizer(card.tokenizer, card.pad_id, readable_text)
        collators: dict[Part, Collator] = {"claim": TitleCollator(self.tokenize)}
        for part in card.parts[1:]:
            shape = [_SMALLEST_SIDE if size < 0 else size for size in card.shapes(part)["pixels"]]
            collators[part] = SameShapeCollator({"pixels": np.zeros(shape, np.uint8)})
        super().__init__(engine, card, collators, batch_size)

    async def of_ids(self, ids: NDArray[np.int32]) -> NDArray[Any]:
        """A text's vector, of length 1."""
        return (await self.infer("claim", {"ids": ids}))["values"]

    async def of_pixels(self, part: Part, pixels: NDArray[Any]) -> NDArray[Any]:
        """A picture's vector, a page's map of where text is, or a line's characters."""
        return (await self.infer(part, {"pixels": pixels}))["values"]
