"""A post's wait for its images, which a worker may set aside while the host is slow."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Protocol

_CHECK_EVERY_SECONDS = 0.25


class Parking(Protocol):
    def __len__(self) -> int: ...

    def park(self, give_up: Callable[[], None]) -> bool:
        """Sets a post aside, or returns False if there is no room. It may later call `give_up`."""

    def unpark(self, give_up: Callable[[], None]) -> None:
        """Called once for each post that was parked, when its wait has ended in any way."""


@asynccontextmanager
async def parked_while_slow(
    parking: Parking | None, is_slow: Callable[[], bool], on_parked: Callable[[], None]
) -> AsyncIterator[None]:
    """Raises `TimeoutError` if the post is given up.

    Calls `on_parked` when the post is parked, so that it can drop what takes much memory.
    """
    if parking is None:
        yield
        return
    loop, is_parked = asyncio.get_running_loop(), False

    timer: asyncio.TimerHandle

    def give_up() -> None:
        timeout.reschedule(0)

    def check() -> None:
        nonlocal is_parked, timer
        if is_parked := is_slow() and parking.park(give_up):
            on_parked()
        else:
            timer = loop.call_later(_CHECK_EVERY_SECONDS, check)

    timer = loop.call_later(_CHECK_EVERY_SECONDS, check)
    try:
        async with asyncio.timeout(None) as timeout:
            yield
    finally:
        timer.cancel()
        if is_parked:
            parking.unpark(give_up)
