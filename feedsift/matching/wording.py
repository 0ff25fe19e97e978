"""Whether two posts say nearly the same words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from feedsift.text.cleaning import readable_text

# Shorter titles, such as "Look at this", are too common to make two posts copies by themselves.
TELLING_WORDS = 6
_MOST_DIFFERENT_WORDS = 4
_MOST_DIFFERENT_SHARE = 0.35
# One of these can turn a hoax into its debunking, or the other way round. `t` is that of "isn't".
_DENIALS = {"no", "not", "t", "never", "fake", "faked", "false", "hoax", "debunked", "photoshopped"}
_KEY_WORDS = 3
_REPOST_MARK = re.compile(r"\b(?:rt|via)\s+@\w+|@\w+")


def wording_of(title: str, body: str | None) -> str:
    """The words alone, in lower case."""
    text = readable_text(_REPOST_MARK.sub(" ", f"{title} {body or ''}".lower())).casefold()
    return " ".join(re.findall(r"\w+", text))


def likeness(first: str, second: str) -> float:
    """From 0, unless the two are nearly the same, to 1. A replaced word counts as two."""
    ours, theirs = Counter(first.split()), Counter(second.split())
    different, most = (ours - theirs) + (theirs - ours), max(ours.total(), theirs.total())
    limit = min(_MOST_DIFFERENT_WORDS, _MOST_DIFFERENT_SHARE * most)
    if different.total() > limit or not _DENIALS.isdisjoint(different):
        return 0
    return 1 - different.total() / max(2 * most, 1)


class WordingIndex:
    """Finds the keys whose wordings may be nearly the same as another."""

    def __init__(self) -> None:
        self._keys: defaultdict[str, set[bytes]] = defaultdict(set)
        self.wordings: dict[bytes, tuple[str, ...]] = {}

    def put(self, key: bytes, wordings: tuple[str, ...]) -> None:
        """With no wordings, the key is removed."""
        for word in _key_words(self.wordings.pop(key, ())):
            self._keys[word].discard(key)
            if not self._keys[word]:
                del self._keys[word]
        if wordings:
            self.wordings[key] = wordings
        for word in _key_words(wordings):
            self._keys[word].add(key)

    def alike(self, wording: str) -> list[tuple[bytes, float]]:
        """Keys with their likeness, the most alike first."""
        keys = set().union(*(self._keys.get(word, ()) for word in _key_words([wording])))
        scored = [(key, max(likeness(wording, w) for w in self.wordings[key])) for key in keys]
        return sorted((pair for pair in scored if pair[1]), key=lambda pair: -pair[1])


def _key_words(wordings: Iterable[str]) -> set[str]:
    """The longest words are the rarest, and a small edit leaves one of them."""
    return {
        word
        for wording in wordings
        for word in sorted(set(wording.split()) or {""}, key=lambda w: (-len(w), w))[:_KEY_WORDS]
    }
