"""Runs queries on `redis.asyncio`."""

import asyncio
from typing import Any

from feedsift.settings import Settings

from .connection import connect_redis, translate_errors
from .keys import Keys
from .layout import LayoutTimer, after_following_layout
from .queries import Query


class AsyncReader:
    """Every failure to read is `Unavailable`. Any event loop may use it."""

    def __init__(self, settings: Settings) -> None:
        self.keys = Keys(settings.redis_prefix)
        self._settings = settings
        self._layout = LayoutTimer(settings)
        # A connection belongs to the loop that opened it.
        self._clients: dict[asyncio.AbstractEventLoop, Any] = {}

    async def run[Result](self, query: Query[Result]) -> Result:
        answer = None
        if self._layout.is_due():
            query = after_following_layout(self.keys, query, self._layout)
        with translate_errors(self._settings):
            while True:
                try:
                    step = query.send(answer)
                except StopIteration as end:
                    result: Result = end.value
                    return result
                answer = await step(self._client())

    async def close(self) -> None:
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.aclose()

    def _client(self) -> Any:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            still_open = {key: value for key, value in self._clients.items() if not key.is_closed()}
            self._clients = still_open | {loop: connect_redis(self._settings, for_asyncio=True)}
        return self._clients[loop]
