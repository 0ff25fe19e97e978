"""The public way to read cached verdicts."""

from collections.abc import Iterable
from typing import Self

from .reddit import id_from_reference
from .settings import load_settings
from .store import VerdictStore
from .verdicts import Verdict, parse_outcome


class Client:
    """Reads verdicts by id, `t3_` name or permalink.

    None means unknown, never clean: the post was not seen yet, has expired, or was deleted.
    If Redis does not answer, a call raises `Unavailable`.
    """

    def __init__(self, redis: str | None = None) -> None:
        self._store = VerdictStore(load_settings(redis=redis))

    def get(self, post: str) -> Verdict | None:
        return self.get_many([post])[0]

    def get_many(self, posts: Iterable[str]) -> list[Verdict | None]:
        """One round trip. The answers are in the order of `posts`."""
        held = self._store.read([id_from_reference(post) for post in posts])
        outcomes = (raw and parse_outcome(raw) for raw in held)
        return [outcome if isinstance(outcome, Verdict) else None for outcome in outcomes]

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
