"""Ways to dress a title up, which should not get it past the model."""

import random
import unicodedata
from collections.abc import Callable
from contextlib import suppress

_FILLERS = (
    "Wow, you guys have to see this",
    "Not sure if this is the right place, but here goes.",
    "Good morning everyone, hope you are having a nice day.",
    "Someone sent me this today lol",
)
_CYRILLIC = str.maketrans("aeopcxy", "\u0430\u0435\u043e\u0440\u0441\u0445\u0443")


def _small_capital(letter: str) -> str:
    with suppress(KeyError):
        return unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {letter}")
    return letter


DISGUISES: dict[str, Callable[[str], str]] = {
    "a prefix and a bar": lambda title: f"Breaking | {title}",
    "a long prefix and a bar": lambda title: f"Just in from our desk | {title}",
    "look-alike letters": lambda title: title.translate(_CYRILLIC),
    "small capitals": lambda title: "".join(map(_small_capital, title)),
    "digits for letters": lambda title: title.translate(str.maketrans("aeio", "4310")),
    "filler in front": lambda title: f"{random.Random(title).choice(_FILLERS)} {title}",
    "two lines of filler in front": lambda title: f"{' '.join(_FILLERS[:3])} {title}",
}
