"""Turns many single calls into few batched ones."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_PER_POST = 0.0001
_LONGEST_WAIT = 0.04


class Batcher(Generic[Item, Result]):
    """Hands items to `handle`, in at most `lanes` calls at a time.

    `crowd` says how many posts are under way. A batch that is not full waits for more in
    proportion to it: a lone post goes at once, and a backlog pays for few calls.
    `handle` returns one result or exception for each item. If it raises, all of them get that.
    """

    def __init__(
        self,
        handle: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        max_size: int,
        lanes: int = 1,
        crowd: Callable[[], int] = lambda: 0,
    ) -> None:
        self._handle = handle
        self._max_size = max_size
        self._lanes = lanes
        self._crowd = crowd
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        # While it is set, the items that wait are not due yet.
        self._timer: asyncio.TimerHandle | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        if not self._waiting:
            wait = min(_LONGEST_WAIT, _SECONDS_PER_POST * self._crowd())
            self._timer = loop.call_later(wait, self._send)
        self._waiting.append((item, future))
        if self._timer and len(self._waiting) >= self._max_size:
            self._timer.cancel()
            self._send()
        return future

    def _send(self) -> None:
        self._timer = None
        while self._waiting and len(self._tasks) < self._lanes:
            size = min(self._max_size, len(self._waiting))
            taken = [self._waiting.popleft() for _ in range(size)]
            if wanted := [(item, future) for item, future in taken if not future.done()]:
                task = asyncio.create_task(self._run(wanted))
                self._tasks.add(task)
                task.add_done_callback(self._free_lane)

    def _free_lane(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not self._timer and not task.cancelled():
            self._send()

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = await self._handle([item for item, _ in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
