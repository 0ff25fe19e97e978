"""Title preparation, shared by training and serving."""

import html
import re
import unicodedata
from functools import lru_cache

from .disguises import without_digits_as_letters, without_look_alikes

_BLANK_LETTERS = "\u034f\u115f\u1160\u3164\uffa0"
_CROSSPOST = re.compile(r"\bx-?post(?:ed)?\b(?:\W+(?:from|to)\b)?(?:\W*\br/\w+)?")
# Links and mentions. A word cannot be hidden by putting `@` in front, since a name has a dot.
_ADDRESS = re.compile(
    r"(?:https?://|\bwww\.|\bpic\.twitter\.|(?<!\w)@[\w-]+\.(?=\w))\S+", re.IGNORECASE
)
_NOT_A_LETTER = re.compile(r"[^a-z\s]+")
# Fakeddit removed these from its titles, because they give away a subreddit or a date.
_GIVEAWAYS = re.compile(
    r"\b(?:psbattle|colou?ri[sz]ed|propaganda|january|february|march|april|may|june|july"
    r"|august|september|october|november|december)\b"
)


def visible_text(title: str) -> str:
    """The title as a reader sees it.

    Entities are decoded, invisible characters go, and what looks like a Latin letter becomes one.
    """
    text = html.unescape(title)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", "".join(c for c in text if not _is_invisible(c)))
        text = without_look_alikes(text)
    return text


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or character in _BLANK_LETTERS


def readable_text(text: str) -> str:
    """The visible text in any language, without links and disguises, but with its numbers."""
    return without_digits_as_letters(_ADDRESS.sub(" ", visible_text(text).replace("|", " ")))


# The language check and the tokenizer ask for the same text, one after the other.
@lru_cache(16)
def clean_title(title: str) -> str:
    """A raw title in the form of Fakeddit's `clean_title`: lower-case words and nothing else."""
    # Decomposed, an accent is a character of its own, and goes with the other non-letters.
    text = unicodedata.normalize("NFD", readable_text(title)).casefold()
    text = _NOT_A_LETTER.sub("", _CROSSPOST.sub("", text))
    return " ".join(_GIVEAWAYS.sub("", text).split())
