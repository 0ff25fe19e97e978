"""Turns many single calls into few batched ones."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

_SECONDS_PER_POST = 0.00003
_LONGEST_WAIT = 0.04


class _Entry[Item, Result](NamedTuple):
    item: Item
    kind: Hashable
    since: float
    future: asyncio.Future[Result]


class Batcher[Item, Result]:
    """Hands items to `handle`, in at most `lanes` calls at a time.

    `crowd` says how many posts are under way. A batch that is not full waits for more in
    proportion to it: a lone post goes at once, and a backlog pays for few calls. It also
    waits a little for a running call to end, before it takes a second lane.
    When more wait than a batch holds, a batch takes only the oldest item's `kind`.
    `handle` returns one result or exception for each item. If it raises, all of them get that.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        max_size: int,
        lanes: int = 1,
        crowd: Callable[[], int] = lambda: 0,
        kind: Callable[[Item], Hashable] = lambda _: None,
    ) -> None:
        self._handle = handle
        self._max_size = max_size
        self._lanes = lanes
        self._crowd = crowd
        self._kind = kind
        self._waiting: list[_Entry[Item, Result]] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.Handle | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append(_Entry(item, self._kind(item), time.monotonic(), future))
        if len(self._waiting) == 1:
            self._timer = loop.call_soon(self._send)
        if len(self._waiting) == self._max_size:
            self._send()
        return future

    def _send(self, overdue: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting and len(self._tasks) < self._lanes:
            if not overdue and (seconds := self._seconds_to_wait()) > 0:
                self._timer = asyncio.get_running_loop().call_later(seconds, self._send, True)
                return
            if wanted := [entry for entry in self._take() if not entry.future.done()]:
                task = asyncio.create_task(self._run(wanted))
                self._tasks.add(task)
                task.add_done_callback(self._free_lane)

    def _seconds_to_wait(self) -> float:
        if len(self._waiting) >= self._max_size:
            return 0
        wait = _LONGEST_WAIT if self._tasks else _SECONDS_PER_POST * self._crowd()
        return self._waiting[0].since + min(wait, _LONGEST_WAIT) - time.monotonic()

    def _take(self) -> list[_Entry[Item, Result]]:
        entries, self._waiting = self._waiting, []
        if len(entries) <= self._max_size:
            return entries
        taken: list[_Entry[Item, Result]] = []
        for entry in entries:
            fits = len(taken) < self._max_size and entry.kind == entries[0].kind
            (taken if fits else self._waiting).append(entry)
        return taken

    def _free_lane(self, task: asyncio.Task[None]) -> None:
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
