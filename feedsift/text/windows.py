"""Cuts a post's text into pieces that the model can read whole."""

import re
from collections.abc import Iterator
from itertools import batched, islice

from .language import is_english

# About as many as fit into the model's 64 tokens.
_WORDS = 45
MAX_WINDOWS = 8
_SENTENCE_END = re.compile(r"(?<=[.!?|])\s+|\n+")


def english_windows(title: str, body: str | None) -> list[str]:
    """The model's answer to another language would be noise, so those pieces are left out."""
    pieces = (window for text in (title, body) if text for window in windows_of(text))
    return list(islice(filter(is_english, pieces), MAX_WINDOWS))


def windows_of(text: str) -> Iterator[str]:
    """Whole sentences where they fit, so that none is judged by its half."""
    if len(text.split()) <= _WORDS:
        yield text
        return
    window: list[str] = []
    for sentence in _SENTENCE_END.split(text):
        for words in batched(sentence.split(), _WORDS):
            if len(window) + len(words) > _WORDS:
                yield " ".join(window)
                window = []
            window += words
    yield " ".join(window)
