"""Turns a title into token ids."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .cleaning import clean_title

# A title is padded to the next of these lengths, whatever else is in its batch.
BUCKETS = (8, 12, 16, 24, 32, 64)
MAX_TOKENS = BUCKETS[-1]


class TitleTokenizer:
    """Turns a raw title into token ids, padded to its bucket."""

    def __init__(
        self, definition: str, pad_id: int, clean: Callable[[str], str] = clean_title
    ) -> None:
        self._clean = clean
        self.definition = definition
        self.pad_id = pad_id
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def __call__(self, title: str) -> NDArray[np.int32]:
        ids = self._tokenizer.encode(self._clean(title)).ids
        length = next(bucket for bucket in BUCKETS if bucket >= len(ids))
        return np.array(ids + [self.pad_id] * (length - len(ids)), dtype=np.int32)

    def tokens(self, title: str) -> list[str]:
        """The tokens as text, without padding."""
        return list(self._tokenizer.encode(self._clean(title)).tokens)

    def vocabulary(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())
