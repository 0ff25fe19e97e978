"""A post's wait for its images, which a worker may set aside while the host is slow."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

_CHECK_EVERY_SECONDS = 0.25


class Parking(Protocol):
    def __len__(self) -> int: ...

    def park(self, give_up: Callable[[], None]) -> bool:
        """Sets a post aside, or returns False if there is no room. It may later call `give_up`."""

    def unpark(self, give_up: Callable[[], None]) -> None:
        """Called once for each post that was parked, when its wait has ended in any way."""


class ParkedWhileSlow:
    """For `async with`, which raises `TimeoutError` if the post is given up.

    Calls `on_parked` when the post is parked, so that it can drop what takes much memory.
    """

    def __init__(
        self, parking: Parking, is_slow: Callable[[], bool], on_parked: Callable[[], None]
    ) -> None:
        self._parking, self._is_slow, self._on_parked = parking, is_slow, on_parked
        self._is_parked = False

    async def __aenter__(self) -> None:
        self._timeout = await asyncio.timeout(None).__aenter__()
        self._check_later()

    async def __aexit__(self, *error: Any) -> None:
        self._timer.cancel()
        if self._is_parked:
            self._parking.unpark(self._give_up)
        await self._timeout.__aexit__(*error)

    def _check_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_CHECK_EVERY_SECONDS, self._check)

    def _check(self) -> None:
        self._is_parked = self._is_slow() and self._parking.park(self._give_up)
        if self._is_parked:
            self._on_parked()
        else:
            self._check_later()

    def _give_up(self) -> None:
        self._timeout.reschedule(0)
