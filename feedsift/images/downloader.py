"""One attempt to download an image, within limits of address, time, size and rate."""

import asyncio
import time
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Self

import aiohttp
from yarl import URL

from feedsift.errors import UnusableImage
from feedsift.settings import Settings

from .address_guard import NotPublic, open_public_socket, parse_url
from .deadline import Deadline
from .hosts import HostState, retry_after_seconds
from .preparation import LARGE_BYTES
from .shared_download import DownloadResult

MAX_REDIRECTS = 5

_HEADERS = {
    # i.redd.it serves a web page unless it is asked for an image.
    "Accept": "image/jpeg,image/png,image/webp,image/gif,image/avif,image/*;q=0.8",
    "User-Agent": "feedsift (image fetcher for moderation)",
}
_REDIRECTS = (301, 302, 303, 307, 308)
_LARGE_DOWNLOADS = 8


class Downloader:
    """Makes the HTTP requests. Open it with `async with`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._allowed = {host.lower() for host in settings.image_allowed_hosts}
        self._host = lru_cache(4096)(lambda _origin: HostState(settings.image_host_connections))
        self._large_slots = asyncio.Semaphore(_LARGE_DOWNLOADS)

    async def __aenter__(self) -> Self:
        session = partial(
            aiohttp.ClientSession,
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        self._guarded = session(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=open_public_socket)
        )
        self._trusted = session(connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._guarded.close()
        await self._trusted.close()

    async def attempt(self, url: str, slots: ExitStack) -> DownloadResult:
        """Returns the body or the problem. A large body's slot is freed with `slots`."""
        with ExitStack() as taken:
            try:
                body = await self._follow_redirects(url, taken)
            except UnusableImage as error:
                return error.problem
            slots.push(taken.pop_all())
        return body

    async def _follow_redirects(self, address: str, slots: ExitStack) -> bytes:
        deadline = Deadline(self._settings.image_deadline_seconds)
        try:
            url = parse_url(address)
            for _ in range(MAX_REDIRECTS + 1):
                answer = await self._get(url, deadline, slots)
                if isinstance(answer, bytes):
                    return answer
                url = parse_url(answer, url)
        except aiohttp.ClientConnectorError as error:
            refused = isinstance(error.os_error, NotPublic) or NotPublic.TEXT in str(error)
            raise UnusableImage("blocked" if refused else "unavailable") from error
        except ValueError as error:
            raise UnusableImage("blocked") from error
        except (aiohttp.ClientError, OSError) as error:
            raise UnusableImage("unavailable") from error
        raise UnusableImage("gone")

    async def _get(self, url: URL, deadline: Deadline, slots: ExitStack) -> bytes | str:
        """Returns the body, or the address that the host redirects to."""
        host = self._host((url.host, url.port))
        allowed = not self._allowed.isdisjoint((url.host, f"{url.host}:{url.port}"))
        session = self._trusted if allowed else self._guarded
        async with host.slots:
            await host.wait_until_allowed()
            try:
                async with deadline, session.get(url, allow_redirects=False) as response:
                    host.timeouts = 0
                    if response.status in _REDIRECTS and "Location" in response.headers:
                        return response.headers["Location"]
                    if response.status in (408, 425, 429) or response.status >= 500:
                        pause = retry_after_seconds(response.headers.get("Retry-After"))
                        host.paused_until = max(host.paused_until, time.monotonic() + pause)
                        raise UnusableImage("unavailable")
                    if response.status != 200:
                        raise UnusableImage("gone")
                    return await self._read(response, deadline, slots)
            except TimeoutError:
                host.timed_out()
                raise

    async def _read(
        self, response: aiohttp.ClientResponse, deadline: Deadline, slots: ExitStack
    ) -> bytes:
        limit = self._settings.image_max_bytes
        if (response.content_length or 0) > limit:
            raise UnusableImage("too_large")
        chunks, size = [], 0
        async for chunk in response.content.iter_any():
            if size <= LARGE_BYTES < size + len(chunk):
                deadline.stop()
                await self._large_slots.acquire()
                slots.callback(self._large_slots.release)
                deadline.start()
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise UnusableImage("too_large")
        return b"".join(chunks)
