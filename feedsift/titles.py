"""Title preparation, shared by training and serving."""

import html
import re
import unicodedata

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

# A title is padded to the next of these lengths, whatever else is in its batch.
BUCKETS = (8, 12, 16, 24, 32, 64)
MAX_TOKENS = BUCKETS[-1]

_BLANK_LETTERS = "\u034f\u115f\u1160\u3164\uffa0"
_CROSSPOST = re.compile(r"\bx-?post(?:ed)?\b(?:\W+(?:from|to)\b)?(?:\W*\br/\w+)?")
_NOT_A_LETTER = re.compile(r"[^a-z\s]+")
# Fakeddit removed these from its titles, because they give away a subreddit or a date.
_GIVEAWAYS = re.compile(
    r"\b(?:psbattle|colou?ri[sz]ed|propaganda|january|february|march|april|may|june|july"
    r"|august|september|october|november|december)\b"
)


def visible(title: str) -> str:
    """The title as it reads: entities decoded, one width, no invisible characters."""
    text = html.unescape(title)
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", "".join(c for c in text if not _is_invisible(c)))


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or character in _BLANK_LETTERS


def clean(title: str) -> str:
    """A raw title in the form of Fakeddit's `clean_title`: lower-case words and nothing else."""
    # Decomposed, an accent is a character of its own, and goes with the other non-letters.
    for part in unicodedata.normalize("NFD", visible(title).casefold()).split("|"):
        words = _GIVEAWAYS.sub("", _NOT_A_LETTER.sub("", _CROSSPOST.sub("", part))).split()
        if words:
            return " ".join(words)
    return ""


class TitleTokenizer:
    """Turns a raw title into token ids, padded to its bucket."""

    def __init__(self, definition: str, pad_id: int) -> None:
        self.definition = definition
        self.pad_id = pad_id
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def __call__(self, title: str) -> NDArray[np.int32]:
        ids = self._tokenizer.encode(clean(title)).ids
        length = next(bucket for bucket in BUCKETS if bucket >= len(ids))
        return np.array(ids + [self.pad_id] * (length - len(ids)), dtype=np.int32)

    def pieces(self, title: str) -> list[str]:
        """The tokens as text, without padding."""
        return list(self._tokenizer.encode(clean(title)).tokens)

    def vocabulary(self) -> dict[str, int]:
        return dict(self._tokenizer.get_vocab())
