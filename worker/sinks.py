"""Writes outcomes to Redis and to the verdicts topic, and keeps the two in agreement."""

from collections.abc import Sequence

from feedsift.batching import Batcher
from feedsift.broker import Message, Sender
from feedsift.settings import Settings
from feedsift.store import VerdictStore
from feedsift.verdicts import Deleted, Verdict
from feedsift.waiting import in_background, until_available

_MAX_BATCH = 500


class Sinks:
    """`write` returns when both sinks hold the outcome, or a higher revision of its id.

    It waits out any outage, and never raises because of one.
    """

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.verdicts_topic
        self._store = VerdictStore(settings)
        self._sender = Sender(settings)
        self._batcher: Batcher[Verdict | Deleted, None] = Batcher(self._write_batch, _MAX_BATCH)

    async def write(self, outcome: Verdict | Deleted) -> None:
        await self._batcher.submit(outcome)

    async def ready(self) -> None:
        await until_available(lambda: in_background(self._store.ping))

    async def _write_batch(self, outcomes: list[Verdict | Deleted]) -> Sequence[None]:
        await until_available(lambda: in_background(self._write_both, outcomes))
        return [None] * len(outcomes)

    def _write_both(self, outcomes: list[Verdict | Deleted]) -> None:
        # 1. Redis decides which revisions are the newest.
        texts = [outcome.to_json() for outcome in outcomes]
        stored = self._store.write(list(zip(outcomes, texts, strict=True)))
        newest = {o.id: text for o, text, won in zip(outcomes, texts, stored, strict=True) if won}
        while newest:
            # 2. Only those go to the topic.
            self._sender.send([Message(self._topic, i.encode(), v) for i, v in newest.items()])
            # 3. If this worker stalled between 1 and 2, the partition's next owner may have
            #    published a newer revision first. Publish that again, so that it stands last.
            held = zip(newest.items(), self._store.read([*newest]), strict=True)
            newest = {i: now for (i, sent), now in held if now is not None and now != sent}
