"""Lets the posts that have the same image wait for one download."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from feedsift.errors import ImageProblem, UnusableImage

# Not an exception, whose traceback would keep a part of the body until garbage is next collected.
DownloadResult = bytes | ImageProblem


class SharedDownload:
    """Runs `download` for as long as a post wants its body.

    `memory` is closed once the download has ended and no post uses the body any more.
    """

    def __init__(
        self, download: Callable[["SharedDownload"], Coroutine[Any, Any, DownloadResult]]
    ) -> None:
        self.memory = ExitStack()
        # Whether the host that is being asked now is slow. A redirect can change which that is.
        self.is_slow: Callable[[], bool] = lambda: False
        self._users = 0
        self.task = asyncio.create_task(download(self))
        self.task.add_done_callback(lambda _: self._free_if_unused())

    async def join(self, in_use: ExitStack) -> bytes:
        self._users += 1
        in_use.callback(self._leave)
        result = await asyncio.shield(self.task)
        if isinstance(result, str):
            raise UnusableImage(result)
        return result

    def _leave(self) -> None:
        self._users -= 1
        self._free_if_unused()

    def _free_if_unused(self) -> None:
        if not self._users:
            self.task.cancel()
            self.memory.close()
