"""Lets the posts that have the same image wait for one download."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from feedsift.errors import ImageProblem, UnusableImage

# Not an exception, whose traceback would keep a part of the body until garbage is next collected.
DownloadResult = bytes | ImageProblem


class SharedDownload:
    """Frees the download's slots once it has ended and no post uses its body any more."""

    def __init__(self, start: Callable[[ExitStack], Coroutine[Any, Any, DownloadResult]]) -> None:
        self._slots = ExitStack()
        self._holders = 1
        self.task = asyncio.create_task(start(self._slots))
        self.task.add_done_callback(lambda _: self._release())

    async def join(self, in_use: ExitStack) -> bytes:
        self._holders += 1
        in_use.callback(self._release)
        result = await asyncio.shield(self.task)
        if isinstance(result, str):
            raise UnusableImage(result)
        return result

    def _release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self._slots.close()
