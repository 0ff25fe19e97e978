"""The last stage: outcomes go to Redis and to the verdicts topic, in batches."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from feedsift.cache.presence import note_worker
from feedsift.cache.publishing import Publisher
from feedsift.cache.store import VerdictStore
from feedsift.common.batching import Batcher
from feedsift.common.retrying import blocking_until_available, in_background, until_available
from feedsift.errors import Unavailable
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender, TooLarge
from feedsift.matching.matcher import Matcher
from feedsift.records.verdict import Outcome
from feedsift.settings import Settings

from .size_limits import SizeLimits

_MAX_BATCH = 500


class Sinks:
    def __init__(
        self,
        settings: Settings,
        size_limits: SizeLimits,
        posts_in_flight: Callable[[], int],
        matcher: Matcher,
    ) -> None:
        self._exactly_once = settings.exactly_once
        self._size_limits = size_limits
        self._store = VerdictStore(settings)
        topics = settings.verdicts_topic, settings.reviews_topic

        def new_publisher() -> Publisher:
            return Publisher(
                self._store, Sender(settings, *topics), lambda key: matcher.banks.has(key)
            )

        self._publisher = new_publisher()
        self._name = uuid.uuid4().hex
        # A publisher takes one call at a time, so these rare ones have their own.
        self._authors = new_publisher()
        self._deleting = asyncio.Lock()
        self._batcher: Batcher[Outcome, Message | None] = Batcher(
            partial(in_background, self._write_isolating_failures),
            _MAX_BATCH,
            posts_in_flight=posts_in_flight,
        )

    async def write(self, outcome: Outcome) -> Message | None:
        """Returns when Redis and the topic hold this outcome, or a higher revision of its post.

        With `exactly_once` it writes only to Redis, and returns the message for the transaction.
        It waits out any outage. An exception concerns this outcome, and not the rest of its batch.
        """
        message = await self._batcher.submit(outcome)
        if message and not self._size_limits.fits(message):
            raise TooLarge(message)
        return message

    async def delete_author(self, author: str, timestamp_ms: int) -> None:
        """Its markers are sent at least once, outside any transaction."""
        delete = partial(self._authors.delete_author, author, timestamp_ms)
        async with self._deleting:
            await until_available(lambda: in_background(delete))

    async def say_running(self, *, is_running: bool = True) -> None:
        """Tells the console that this worker is there. A Redis that is down delays nothing."""
        with suppress(Unavailable, TimeoutError):
            note = partial(note_worker, self._store, self._name, is_running=is_running)
            await asyncio.wait_for(in_background(note), 1)

    async def ready(self) -> None:
        await until_available(lambda: in_background(self._store.ping))

    def _write_isolating_failures(
        self, outcomes: list[Outcome]
    ) -> list[Message | Exception | None]:
        try:
            return [*self._write_batch(outcomes)]
        except Exception as error:
            if len(outcomes) == 1:
                return [error]
        return [self._write_isolating_failures([outcome])[0] for outcome in outcomes]

    def _write_batch(self, outcomes: list[Outcome]) -> Sequence[Message | None]:
        messages = blocking_until_available(partial(self._publisher.cache, outcomes))
        if self._exactly_once:
            return messages
        blocking_until_available(partial(self._publisher.publish, messages))
        return [None] * len(outcomes)
