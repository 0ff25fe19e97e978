"""Cuts a post's text into pieces that the model can read whole."""

import re
from collections.abc import Iterator
from itertools import batched, islice

from .language import is_english

# About as many as fit into the model's 64 tokens.
_WORDS = 45
MAX_WINDOWS = 8
_TAG_WORDS = 2
_SENTENCE_END = re.compile(r"(?<=[.!?|])\s+|\n+")
# Two letters must come before a full stop, since "U.S." ends no sentence.
_LEAD_IN_END = re.compile(r"(?<=\w\w)[.!?\u2026]++\s|[|\n]")


def english_windows(title: str, body: str | None) -> list[str]:
    """The model's answer to another language would be noise, so those pieces are left out."""
    pieces = (
        window for text in (*_sides_of_bars(title), body) if text for window in windows_of(text)
    )
    return list(islice(filter(is_english, pieces), MAX_WINDOWS))


def ending_of(title: str) -> str | None:
    """The title's last sentence or part, if it has several. Filler in front cannot dilute it."""
    parts = [part for part in _LEAD_IN_END.split(title) if part.strip()]
    return parts[-1] if len(parts) > 1 and is_english(parts[-1]) else None


def _sides_of_bars(title: str) -> list[str]:
    """The first part that says something, and then all the rest unless that is only a tag.

    The model learned from titles that ended at a bar, and misreads two that are run together.
    """
    parts = [part for part in title.split("|") if part.strip()]
    if len(parts) < 2:
        return [title]
    long_enough = (n for n, part in enumerate(parts) if len(part.split()) > _TAG_WORDS)
    # A tag such as "Breaking" comes first, so of short parts the last is the title.
    lead = parts.pop(next(long_enough, -1))
    rest = " ".join(parts)
    if len(rest.split()) <= _TAG_WORDS:
        return [lead]
    return [lead, rest] if len(lead.split()) > _TAG_WORDS else [title]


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
