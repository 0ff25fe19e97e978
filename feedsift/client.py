"""The public way to read cached verdicts."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime
from typing import Self, TypedDict, Unpack

from .cache import activity, listing
from .cache.listing import Filter, Page
from .cache.store import VerdictStore
from .reddit import id_from_reference
from .settings import Settings, load_settings
from .verdicts import Action, Verdict, parse_verdict

_WAIT_STEP_SECONDS = 0.025


class Filters(TypedDict, total=False):
    """`since` and `until` bound `decided_at`. A time with no zone is UTC."""

    action: Action | None
    label: str | None
    subreddit: str | None
    since: datetime | None
    until: datetime | None


class Client:
    """Reads verdicts. A post is named by its id, its `t3_` name or its Reddit permalink.

    None means unknown, never clean: the post was not seen yet, has expired, or was deleted.
    If Redis does not answer, a call raises `Unavailable`. Safe to share between threads.
    """

    def __init__(self, redis: str | None = None, *, settings: Settings | None = None) -> None:
        self._store = VerdictStore(settings or load_settings(redis=redis))

    def get(self, post: str) -> Verdict | None:
        return self.get_many([post])[0]

    def get_many(self, posts: Iterable[str]) -> list[Verdict | None]:
        """One round trip. The answers are in the order of `posts`."""
        return list(map(parse_verdict, self._store.read(list(map(id_from_reference, posts)))))

    def wait(self, post: str, timeout: float) -> Verdict | None:
        """None if there is still no verdict after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (verdict := self.get(post)) and time.monotonic() < deadline:
            time.sleep(_WAIT_STEP_SECONDS)
        return verdict

    def queue(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        """What waits for a moderator, the highest risk first."""
        return listing.riskiest_first(self._store, Filter(**filters), limit, after)

    def follow(self, **filters: Unpack[Filters]) -> Iterator[Verdict]:
        """Every verdict that is written or reviewed from this call on. One may come twice."""
        return (verdict for batch in self._batches(Filter(**filters)) for verdict in batch)

    def _batches(self, wanted: Filter) -> Iterator[list[Verdict]]:
        def from_position(position: bytes) -> Iterator[list[Verdict]]:
            while True:
                position, verdicts = activity.read_feed(self._store, position)
                yield list(filter(wanted.accepts, verdicts))

        return from_position(activity.end_of_feed(self._store))

    def list(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        """The newest first."""
        return listing.newest_first(self._store, Filter(**filters), limit, after)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio. Its calls run in threads, and never block the event loop."""

    def __init__(self, redis: str | None = None, *, settings: Settings | None = None) -> None:
        self._client = Client(redis, settings=settings)

    async def get(self, post: str) -> Verdict | None:
        return await asyncio.to_thread(self._client.get, post)

    async def get_many(self, posts: Iterable[str]) -> list[Verdict | None]:
        return await asyncio.to_thread(self._client.get_many, posts)

    async def wait(self, post: str, timeout: float) -> Verdict | None:  # noqa: ASYNC109
        deadline = time.monotonic() + timeout
        while not (verdict := await self.get(post)) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_WAIT_STEP_SECONDS)
        return verdict

    async def queue(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        return await asyncio.to_thread(self._client.queue, limit=limit, after=after, **filters)

    async def follow(self, **filters: Unpack[Filters]) -> AsyncIterator[Verdict]:
        """Use it as `async for verdict in await client.follow()`."""
        batches = await asyncio.to_thread(self._client._batches, Filter(**filters))

        async def verdicts() -> AsyncIterator[Verdict]:
            while True:
                for verdict in await asyncio.to_thread(batches.__next__):
                    yield verdict

        return verdicts()

    async def list(
        self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]
    ) -> Page:
        return await asyncio.to_thread(self._client.list, limit=limit, after=after, **filters)

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
