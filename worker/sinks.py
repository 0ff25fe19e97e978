"""Writes outcomes to Redis and to the verdicts topic, and keeps the two in agreement."""

from collections.abc import Sequence

from feedsift.batching import Batcher
from feedsift.broker import Message, Sender
from feedsift.settings import Settings
from feedsift.store import VerdictStore
from feedsift.verdicts import Deleted, Verdict
from feedsift.waiting import in_background, until_available

Outcome = Verdict | Deleted
_MAX_BATCH = 500


class Sinks:
    """`write` returns when both sinks hold the outcome, or a higher revision of its id.

    With `exactly_once` it writes only to Redis, and returns the message for the transaction.
    It waits out any outage, and never raises because of one.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = VerdictStore(settings)
        self._sender = Sender(settings)
        self._batcher: Batcher[Outcome, Message | None] = Batcher(self._write_batch, _MAX_BATCH)

    async def write(self, outcome: Outcome) -> Message | None:
        return await self._batcher.submit(outcome)

    async def ready(self) -> None:
        await until_available(lambda: in_background(self._store.ping))

    async def _write_batch(self, outcomes: list[Outcome]) -> Sequence[Message | None]:
        return await until_available(lambda: in_background(self._write_both, outcomes))

    def _write_both(self, outcomes: list[Outcome]) -> list[Message | None]:
        # 1. Redis decides which revisions are the newest.
        texts = [outcome.to_json() for outcome in outcomes]
        stored = self._store.write(list(zip(outcomes, texts, strict=True)))
        results = list(zip(outcomes, texts, stored, strict=True))
        if self._settings.exactly_once:
            return [self._message(o.id, text) if won else None for o, text, won in results]
        newest = {outcome.id: text for outcome, text, won in results if won}
        while newest:
            # 2. Only those go to the topic.
            self._sender.send([self._message(*entry) for entry in newest.items()])
            # 3. If this worker stalled between 1 and 2, the partition's next owner may have
            #    published a newer revision first. Publish that again, so that it stands last.
            held = zip(newest.items(), self._store.read([*newest]), strict=True)
            newest = {i: now for (i, sent), now in held if now is not None and now != sent}
        return [None] * len(outcomes)

    def _message(self, post_id: str, text: bytes) -> Message:
        return Message(self._settings.verdicts_topic, post_id.encode(), text)
