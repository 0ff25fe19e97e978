"""Whether a title gives the model anything to go on. The model knows only English."""

import py3langid

from .cleaning import clean_title, visible_text

# By how much (in log-probability) another language must beat English. Short titles are hard to
# place: at this margin about 3 in 1,000 English ones are taken for foreign.
_FOREIGN_MARGIN = 20
# Two of these spare the costly test. Other languages use none of them often.
_ONLY_ENGLISH = frozenset(
    {"the", "and", "with", "this", "that", "you", "your", "what", "from", "have", "how", "it", "of"}
)


def is_english(title: str) -> bool:
    """Whether the title has words, and may be English. A doubtful one counts as English."""
    words, shown = clean_title(title), visible_text(title)
    kept = sum(map(len, words.split()))
    if kept < 2:
        return False
    if not shown.isascii():
        letters = [c for c in shown if c.isalpha()]
        if 2 * sum(c.isascii() for c in letters) < len(letters):
            return False
        if not all(c.isascii() for c in letters):
            words = shown.lower()
    if shown.isascii() and len(_ONLY_ENGLISH.intersection(words.split())) > 1:
        return True
    if py3langid.classify(words)[0] == "en":
        return True
    ranking = py3langid.rank(words)
    return bool(ranking[0][1] - dict(ranking)["en"] <= _FOREIGN_MARGIN)
