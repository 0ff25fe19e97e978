"""Collects single calls into batches."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

_LINGER_SECONDS_PER_POST = 0.00003
_MAX_LINGER_SECONDS = 0.04
# A call to Triton or to the sinks costs as much CPU time as a post, however few it carries.
_MIN_INTERVAL_SECONDS = 0.015


class _Entry[Item, Result](NamedTuple):
    item: Item
    group: Hashable
    submitted_at: float
    future: asyncio.Future[Result]


class Batcher[Item, Result]:
    """Passes the items that are submitted to `handle`, up to `max_size` at a time.

    `handle` must return a result or an exception for each item, in order. If it raises, every item
    of the batch gets that exception. At most `max_concurrency` calls of it run at once.

    A full batch is sent at once. Any other lingers, for at most 40 ms: until the running call ends,
    or, if none is running, for 0.03 ms for each post that `posts_in_flight` reports. While it
    reports more posts than are waiting here, the batch also stays 15 ms behind the one before. An
    idle worker therefore answers without delay, and a busy one makes few calls.

    When more items wait than fit in a batch, a batch takes only those for which `group_by` gives
    the same value as for the oldest.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        max_size: int,
        max_concurrency: int = 1,
        posts_in_flight: Callable[[], int] = lambda: 0,
        group_by: Callable[[Item], Hashable] = lambda _: None,
    ) -> None:
        self._handle = handle
        self._max_size = max_size
        self._max_concurrency = max_concurrency
        self._posts_in_flight = posts_in_flight
        self._group_by = group_by
        self._waiting: list[_Entry[Item, Result]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.Handle | None = None
        self._sent_at = -float("inf")

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append(_Entry(item, self._group_by(item), time.monotonic(), future))
        if len(self._waiting) == 1:
            self._timer = loop.call_soon(self._send)
        if len(self._waiting) == self._max_size:
            self._send()
        return future

    def _send(self, overdue: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting and len(self._tasks) < self._max_concurrency:
            if not overdue and (seconds := self._linger_left()) > 0:
                self._timer = asyncio.get_running_loop().call_later(seconds, self._send, True)
                return
            if wanted := [entry for entry in self._take_batch() if not entry.future.done()]:
                self._sent_at = time.monotonic()
                task = asyncio.create_task(self._run(wanted))
                self._tasks.add(task)
                task.add_done_callback(self._on_batch_done)

    def _linger_left(self) -> float:
        if len(self._waiting) >= self._max_size:
            return 0
        linger, in_flight = _MAX_LINGER_SECONDS, self._posts_in_flight()
        if not self._tasks:
            linger = min(linger, _LINGER_SECONDS_PER_POST * in_flight)
        leaves_at = self._waiting[0].submitted_at + linger
        if in_flight > len(self._waiting):
            leaves_at = max(leaves_at, self._sent_at + _MIN_INTERVAL_SECONDS)
        return leaves_at - time.monotonic()

    def _take_batch(self) -> list[_Entry[Item, Result]]:
        entries, self._waiting = self._waiting, []
        if len(entries) <= self._max_size:
            return entries
        taken: list[_Entry[Item, Result]] = []
        for entry in entries:
            fits = len(taken) < self._max_size and entry.group == entries[0].group
            (taken if fits else self._waiting).append(entry)
        return taken

    def _on_batch_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._send()

    async def _run(self, batch: list[_Entry[Item, Result]]) -> None:
        try:
            results = await self._handle([entry.item for entry in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (*_, future), result in zip(batch, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
