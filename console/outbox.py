"""Carries stored decisions on to Kafka and to their posts' copies, however long that takes."""

import asyncio
from contextlib import suppress

from feedsift.cache.decisions import mark_sent, unsent_decisions
from feedsift.cache.store import VerdictStore
from feedsift.common.logs import log
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError
from feedsift.records.decision import Decision
from feedsift.records.verdict import parse_verdict

from .copies import Copies
from .reviews import apply_decision
from .writing import Writer

_LOOK_EVERY_SECONDS = 3


class Outbox:
    """The outbox is in Redis, so any console finishes what another left."""

    def __init__(self, store: VerdictStore, writer: Writer, copies: Copies) -> None:
        self._store, self._writer, self._copies = store, writer, copies
        self._wanted = asyncio.Event()
        self._waiting: list[asyncio.Event] = []

    async def flush(self, seconds: float) -> bool:
        """Whether all that was stored before this call has reached Kafka in that time."""
        self._waiting.append(sent := asyncio.Event())
        self._wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(sent.wait(), seconds)
        return sent.is_set()

    async def run(self) -> None:
        while True:
            self._wanted.clear()
            waiting, self._waiting = self._waiting, []
            try:
                for text in await in_background(unsent_decisions, self._store):
                    await self._send(text)
            except FeedsiftError as error:
                log.warning("decisions wait to be sent to Kafka", reason=str(error))
            else:
                for sent in waiting:
                    sent.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _LOOK_EVERY_SECONDS)

    async def _send(self, text: bytes) -> None:
        decision = Decision.parse(text)
        await in_background(apply_decision, self._store, decision.id)
        await in_background(self._writer.send_decision, decision)
        if decision.decision == "undo":
            await self._copies.unsettle(decision.id)
        elif verdict := parse_verdict((await in_background(self._store.read, [decision.id]))[0]):
            await self._copies.settle(verdict)
        await in_background(mark_sent, self._store, decision.id, text)
