"""A time limit that can be paused."""

import asyncio
from typing import Any


class Deadline:
    """A time limit for a whole download, redirects included.

    It counts only inside `async with`. Between `stop` and `start` it is paused, for waits that are
    not the host's fault.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    async def __aenter__(self) -> None:
        self._timeout = await asyncio.timeout(None).__aenter__()
        self.start()

    async def __aexit__(self, *error: Any) -> None:
        self._charge()
        await self._timeout.__aexit__(*error)

    def start(self) -> None:
        self._timeout.reschedule(asyncio.get_running_loop().time() + self._left)

    def stop(self) -> None:
        self._charge()
        self._timeout.reschedule(None)

    def _charge(self) -> None:
        if (when := self._timeout.when()) is not None:
            self._left = when - asyncio.get_running_loop().time()
