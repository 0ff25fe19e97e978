"""Turns letters and digits that stand in for Latin letters back into those."""

import re
import unicodedata
from functools import lru_cache

_NAMED_AFTER_A_LETTER = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|CAPITAL LETTER) ([A-Z])$")
_DIGITS_AS_LETTERS = str.maketrans("013457@$", "oieastas")
_DIGIT_IN_A_WORD = re.compile(
    r"[a-z][013457@$]+[a-z]|[A-Z][013457@$]+(?:[a-z]|[A-Z]{2})|[A-Z]{2}[013457@$]+[A-Z]"
)
_MIXED_WORD = re.compile(r"(?<![\w@$])(?=[013457@$]*+[A-Za-z])[A-Za-z013457@$]++(?!\w)")
_AMOUNT = re.compile(r"\$?\d+(?:st|nd|rd|th|am|pm|[kmpsx])", re.IGNORECASE)


def without_look_alikes(text: str) -> str:
    """Text that is mostly in another script, such as Russian or Greek, stays as it is."""
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    if 2 * sum(not any(map(_is_latin, word)) for word in words) > len(words):
        return text
    return re.sub(r"\S+", lambda word: _latin_word(word[0]), text)


def without_digits_as_letters(text: str) -> str:
    """Only where a digit is inside a word, so that `B2B`, `PS5` and `3D` alone stay as they are."""
    if not _DIGIT_IN_A_WORD.search(text):
        return text
    return _MIXED_WORD.sub(lambda word: _spelled_out(word[0]), text)


def _spelled_out(word: str) -> str:
    return (
        word if _AMOUNT.fullmatch(word) else word.replace("11", "ll").translate(_DIGITS_AS_LETTERS)
    )


def _latin_word(word: str) -> str:
    """A foreign word in a Latin text stays, unless each of its letters looks Latin."""
    plain = "".join(map(_as_latin, word))
    is_disguised = any(map(_is_latin, word)) or all(c.isascii() for c in plain if c.isalpha())
    return plain if is_disguised else word


@lru_cache(4096)
def _is_latin(character: str) -> bool:
    return "LATIN" in unicodedata.name(character, "")


@lru_cache(4096)
def _as_latin(character: str) -> str:
    if unicodedata.normalize("NFD", character)[0].isascii():
        return character
    if named := _NAMED_AFTER_A_LETTER.search(unicodedata.name(character, "")):
        return named[1].lower()
    if not character.isalpha():
        return character
    # Loaded late, since it takes memory and most streams are plain ASCII.
    from confusable_homoglyphs.confusables import confusables_data

    # Many small letters, such as Cyrillic ka and em, are listed only under their capitals.
    for form in (character, character.upper()):
        for other in confusables_data.get(form, ()):
            if len(letter := other["c"]) == 1 and letter.isascii() and letter.isalpha():
                # Unicode files every upright stroke under a small L.
                return "i" if letter == "l" and form.isupper() else str(letter)
    return character
