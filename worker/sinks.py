"""The last stage: outcomes go to Redis and to the verdicts topic, in batches."""

from collections.abc import Callable, Sequence
from functools import partial

from feedsift.cache.publishing import Publisher
from feedsift.cache.store import VerdictStore
from feedsift.common.batching import Batcher
from feedsift.common.retrying import blocking_until_available, in_background, until_available
from feedsift.kafka.sending import Message, Sender
from feedsift.records.verdict import Outcome
from feedsift.settings import Settings

_MAX_BATCH = 500


class Sinks:
    """`write` returns when both sinks hold the outcome, or a higher revision of its id.

    With `exactly_once` it writes only to Redis, and returns the message for the transaction.
    It waits out any outage, and never raises because of one.
    """

    def __init__(self, settings: Settings, posts_in_flight: Callable[[], int]) -> None:
        self._exactly_once = settings.exactly_once
        self._store = VerdictStore(settings)
        self._publisher = Publisher(self._store, Sender(settings))
        self._batcher: Batcher[Outcome, Message | None] = Batcher(
            partial(in_background, self._write_batch), _MAX_BATCH, posts_in_flight=posts_in_flight
        )

    async def write(self, outcome: Outcome) -> Message | None:
        return await self._batcher.submit(outcome)

    async def ready(self) -> None:
        await until_available(lambda: in_background(self._store.ping))

    def _write_batch(self, outcomes: list[Outcome]) -> Sequence[Message | None]:
        messages = blocking_until_available(partial(self._publisher.cache, outcomes))
        if self._exactly_once:
            return messages
        blocking_until_available(partial(self._publisher.publish, messages))
        return [None] * len(outcomes)
