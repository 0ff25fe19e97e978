"""The public way to read cached verdicts."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Self, Unpack, overload

from .cache import activity, listing
from .cache.async_reader import AsyncReader
from .cache.filters import Filters, Selection
from .cache.listing import Page
from .cache.queries import find_verdicts
from .cache.store import VerdictStore
from .records.verdict import Outcome, Verdict
from .settings import Settings, load_settings

_POLL_SECONDS = 0.025


class Client:
    """Reads verdicts. A post is named by its id, its `t3_` name or its permalink.

    None means unknown, never clean: the post was not seen yet, has expired, or was deleted.
    If Redis does not answer, a call raises `Unavailable`. Safe to share between threads.
    """

    def __init__(self, redis: str | None = None, *, settings: Settings | None = None) -> None:
        self._store = VerdictStore(settings or load_settings(redis=redis))
        self._keys = self._store.keys

    def get(self, post: str) -> Verdict | None:
        return self.get_many([post])[0]

    def get_many(self, posts: Iterable[str]) -> list[Verdict | None]:
        """Takes one round trip, or two with permalinks. The answers are in the order of `posts`."""
        return self._store.run(find_verdicts(self._keys, posts))

    def wait(self, post: str, timeout: float) -> Verdict | None:
        """None if there is still no verdict after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (verdict := self.get(post)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return verdict

    def queue(
        self,
        *,
        limit: int = 50,
        after: str | None = None,
        grouped: bool = False,
        **filters: Unpack[Filters],
    ) -> Page:
        """The posts that wait for a moderator, matches first and then the highest risk.

        With `grouped`, a page has one post for each group of copies, and their number in `copies`.
        """
        return self._store.run(
            listing.riskiest_first(self._keys, Selection(filters), limit, after, grouped=grouped)
        )

    @overload
    def follow(self, **filters: Unpack[Filters]) -> Iterator[Verdict]: ...
    @overload
    def follow(self, *, retractions: bool, **filters: Unpack[Filters]) -> Iterator[Outcome]: ...
    def follow(self, *, retractions: bool = False, **filters: Unpack[Filters]) -> Iterator[Outcome]:
        """Every verdict that is written or reviewed from this call on. One may come twice.

        With `retractions`, a flagged or queued post that no longer fits the filters comes once
        more: as its new verdict, or as a `DeletionMarker`.
        """
        feed = activity.FeedCursor(self._keys, Selection(filters), retractions=retractions)
        self._store.run(feed.skip_to_end())

        def verdicts() -> Iterator[Outcome]:
            while True:
                yield from self._store.run(feed.read())

        return verdicts()

    def list(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        """All verdicts, the newest first."""
        return self._store.run(listing.newest_first(self._keys, Selection(filters), limit, after))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio, with the same methods and the same promises."""

    def __init__(self, redis: str | None = None, *, settings: Settings | None = None) -> None:
        self._reader = AsyncReader(settings or load_settings(redis=redis))
        self._keys = self._reader.keys

    async def get(self, post: str) -> Verdict | None:
        return (await self.get_many([post]))[0]

    async def get_many(self, posts: Iterable[str]) -> list[Verdict | None]:
        return await self._reader.run(find_verdicts(self._keys, posts))

    async def wait(self, post: str, timeout: float) -> Verdict | None:  # noqa: ASYNC109
        deadline = time.monotonic() + timeout
        while not (verdict := await self.get(post)) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return verdict

    async def queue(
        self,
        *,
        limit: int = 50,
        after: str | None = None,
        grouped: bool = False,
        **filters: Unpack[Filters],
    ) -> Page:
        query = listing.riskiest_first(
            self._keys, Selection(filters), limit, after, grouped=grouped
        )
        return await self._reader.run(query)

    @overload
    async def follow(self, **filters: Unpack[Filters]) -> AsyncIterator[Verdict]: ...
    @overload
    async def follow(
        self, *, retractions: bool, **filters: Unpack[Filters]
    ) -> AsyncIterator[Outcome]: ...
    async def follow(
        self, *, retractions: bool = False, **filters: Unpack[Filters]
    ) -> AsyncIterator[Outcome]:
        """Use it as `async for verdict in await client.follow()`."""
        feed = activity.FeedCursor(self._keys, Selection(filters), retractions=retractions)
        await self._reader.run(feed.skip_to_end())

        async def verdicts() -> AsyncIterator[Outcome]:
            while True:
                for verdict in await self._reader.run(feed.read()):
                    yield verdict

        return verdicts()

    async def list(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        query = listing.newest_first(self._keys, Selection(filters), limit, after)
        return await self._reader.run(query)

    async def close(self) -> None:
        await self._reader.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
