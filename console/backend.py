"""What the routes work with. Only Redis is needed to read; the rest is reached when asked for."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from functools import cached_property
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from feedsift.cache.store import VerdictStore
from feedsift.client import AsyncClient
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.images.fetcher import ImageFetcher
from feedsift.images.sources import WebImages
from feedsift.inference.engine import Engine
from feedsift.inference.engines import open_engine
from feedsift.judging.judge import Judge
from feedsift.judging.rules import Rules
from feedsift.kafka.messages import post_message
from feedsift.kafka.posts import is_sites_own_topic
from feedsift.kafka.reading import lag_of
from feedsift.kafka.sending import Sender
from feedsift.matching.following import open_following_matcher
from feedsift.matching.matcher import Matcher
from feedsift.records.post import Deletion, Post
from feedsift.records.verdict import Revision, Verdict
from feedsift.settings import Settings

from .copies import Copies
from .outbox import Outbox
from .writing import Writer

_WATCH_EVERY_SECONDS = 3
_THUMBNAIL_PIXELS = 640


class Backend:
    def __init__(
        self, settings: Settings, engine: Engine, fetcher: ImageFetcher, matcher: Matcher
    ) -> None:
        self.settings = settings
        self._fetcher = fetcher
        self.client = AsyncClient(settings=settings)
        self.store = VerdictStore(settings)
        self.writer = Writer(self.store)
        self.judge = Judge(engine, WebImages(fetcher), settings, wait_for_engine=False)
        self.matcher = matcher
        self.rules = Rules(settings.rules)
        self._matching_judge = Judge(
            engine,
            WebImages(fetcher),
            settings,
            wait_for_engine=False,
            decoder=self.judge.decoder,
            matcher=matcher,
            rules=self.rules,
        )
        self.outbox = Outbox(
            self.store, self.writer, Copies(self.store, self.writer, self.thumbnail)
        )
        self.problems: set[str] = set()
        self._engine = engine
        self.lag: int | None = None
        self._sender = Sender(settings, settings.posts_topic)
        self._sending = threading.Lock()

    async def known(self, post_id: str) -> Verdict:
        if verdict := await self.client.get(post_id):
            return verdict
        raise HTTPException(404, "unknown: not judged yet, expired or deleted")

    async def thumbnail(self, url: str, size: int = _THUMBNAIL_PIXELS) -> bytes:
        """Fetched and decoded under a worker's limits. Raises `UnusableImage`."""
        with ExitStack() as in_use:
            data = await self._fetcher.fetch_holding_memory(url, in_use)
            return await self.judge.decoder.thumbnail(data, size)

    async def try_out(self, post: Post, upload: bytes | None) -> Verdict:
        """While the banks cannot be read, the model answers alone."""
        judge = self._matching_judge if self.matcher.loaded.is_set() else self.judge
        return await judge.judge(post, Revision(0, 0), upload)

    def submit(self, post: Post | Deletion) -> Revision:
        with self._sending:
            if self._is_sites_own_topic:
                raise FeedsiftError(
                    "the workers read your site's own topic, so posts must come from your site"
                )
            return self._sender.send([post_message(self.settings, post)])[0]

    @cached_property
    def _is_sites_own_topic(self) -> bool:
        return is_sites_own_topic(self.settings)

    async def watch_kafka(self) -> None:
        async def look() -> None:
            try:
                self.lag = await in_background(lag_of, self.settings)
            except Unavailable:
                self.lag = None
                raise

        await self._watch(
            look, "Kafka is not answering. Decisions are kept, and sent when it is back."
        )

    async def watch_model(self) -> None:
        await self._watch(self._engine.card, "The model is not answering, so new posts wait.")

    async def _watch(self, look: Callable[[], Awaitable[object]], problem: str) -> None:
        while True:
            try:
                await look()
                self.problems.discard(problem)
            except FeedsiftError:
                self.problems.add(problem)
            await asyncio.sleep(_WATCH_EVERY_SECONDS)

    def close(self) -> None:
        for part in (self._sender, self.writer, self.store):
            part.close()


@asynccontextmanager
async def open_backend(settings: Settings) -> AsyncIterator[Backend]:
    async with (
        open_engine(settings) as engine,
        ImageFetcher(settings) as fetcher,
        open_following_matcher(settings) as matcher,
    ):
        with closing(Backend(settings, engine, fetcher, matcher)) as backend:
            watching = backend.watch_kafka(), backend.watch_model(), backend.rules.follow_file()
            tasks = [*map(asyncio.create_task, (*watching, backend.outbox.run()))]
            try:
                yield backend
            finally:
                for task in tasks:
                    task.cancel()
                await backend.client.close()


async def _backend(request: Request) -> Backend:
    backend: Backend = request.state.backend
    return backend


Services = Annotated[Backend, Depends(_backend)]
