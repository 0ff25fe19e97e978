"""Finds the queued posts whose words are nearly those of a decided one."""

import threading
from collections.abc import Iterable

from feedsift.cache.listing import head_of_queue
from feedsift.cache.queries import get_verdicts
from feedsift.cache.store import VerdictStore
from feedsift.matching.wording import WordingIndex, wording_of
from feedsift.records.verdict import Verdict

_SEARCHED_POSTS = 10_000


class QueueSearch:
    """It reads only the posts that have entered the queue's head since the last search.

    Its methods block, and take turns.
    """

    def __init__(self, store: VerdictStore) -> None:
        self._store = store
        # By the queue's entries. One holds its post's risk, so an edit nearly always makes another.
        self._index = WordingIndex()
        self._turn = threading.Lock()

    def alike(self, wordings: Iterable[str]) -> list[Verdict]:
        """Read anew, so one may have been edited just now."""
        with self._turn:
            self._catch_up()
            found = {entry for wording in wordings for entry, _ in self._index.alike(wording)}
        return [verdict for verdict in self._verdicts(found) if verdict and verdict.is_queued]

    def _catch_up(self) -> None:
        head = set(self._store.run(head_of_queue(self._store.keys, _SEARCHED_POSTS)))
        for entry in self._index.wordings.keys() - head:
            self._index.put(entry, ())
        new = head - self._index.wordings.keys()
        for entry, verdict in zip(new, self._verdicts(new), strict=True):
            if verdict:
                self._index.put(entry, (wording_of(verdict.post.title, verdict.post.body),))

    def _verdicts(self, entries: Iterable[bytes]) -> list[Verdict | None]:
        ids = [entry.decode().partition(" ")[2] for entry in entries]
        return self._store.run(get_verdicts(self._store.keys, ids))
