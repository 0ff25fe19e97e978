"""One attempt to download an image, within limits of address, time, size and rate."""

import asyncio
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Self, get_args

import aiohttp
from yarl import URL

from feedsift.errors import UnusableImage
from feedsift.settings import Settings

from .address_guard import NotPublic, open_public_socket, parse_url
from .body_budget import BodyBudget, Reservation
from .deadline import Deadline
from .hosts import HostState, Speed
from .preparation import LARGE_BYTES
from .shared_download import DownloadResult, SharedDownload

MAX_REDIRECTS = 5

_HEADERS = {
    # i.redd.it serves a web page unless it is asked for an image.
    "Accept": "image/jpeg,image/png,image/webp,image/gif,image/avif,image/*;q=0.8",
    "User-Agent": "feedsift (image fetcher for moderation)",
}
_REDIRECTS = (301, 302, 303, 307, 308)
_CONNECTIONS_PER_SPEED = 256
_MAX_HEADER_BYTES = 32 * 1024
_MAX_HEADERS = 100


class Downloader:
    """Makes the HTTP requests. Open it with `async with`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._allowed = {host.lower() for host in settings.image_allowed_hosts}
        self._host = lru_cache(4096)(lambda _origin: HostState(settings.image_host_connections))
        self._budget = BodyBudget(settings.image_max_bytes)
        # Slow hosts share one limit, so that however many there are, fast ones still get through.
        connections = max(_CONNECTIONS_PER_SPEED, 2 * settings.image_host_connections)
        self._connections = {speed: asyncio.Semaphore(connections) for speed in get_args(Speed)}

    async def __aenter__(self) -> Self:
        session = partial(
            aiohttp.ClientSession,
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
            max_headers=_MAX_HEADERS,
        )
        self._guarded = session(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=open_public_socket)
        )
        self._trusted = session(connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._guarded.close()
        await self._trusted.close()

    async def attempt(self, url: str, shared: SharedDownload) -> DownloadResult:
        """Returns the body or the problem. A large body's memory is freed with `shared.memory`."""
        try:
            return await self._follow_redirects(url, shared)
        except UnusableImage as error:
            return error.problem

    async def _follow_redirects(self, address: str, shared: SharedDownload) -> bytes:
        deadline = Deadline(self._settings.image_deadline_seconds)
        try:
            url, cookies = parse_url(address), None
            for _ in range(MAX_REDIRECTS + 1):
                answer = await self._get(url, cookies, deadline, shared)
                if isinstance(answer, bytes):
                    return answer
                # Some hosts hand out a cookie on the way. It lasts for this download only.
                cookies = aiohttp.CookieJar(unsafe=True) if cookies is None else cookies
                cookies.update_cookies(answer.cookies, url)
                url = parse_url(answer.headers["Location"], url)
        except aiohttp.ClientConnectorError as error:
            refused = isinstance(error.os_error, NotPublic) or NotPublic.TEXT in str(error)
            raise UnusableImage("blocked" if refused else "unavailable") from error
        except ValueError as error:
            raise UnusableImage("blocked") from error
        except (aiohttp.ClientError, OSError) as error:
            raise UnusableImage("unavailable") from error
        raise UnusableImage("gone")

    async def _get(
        self, url: URL, jar: aiohttp.CookieJar | None, deadline: Deadline, shared: SharedDownload
    ) -> bytes | aiohttp.ClientResponse:
        """Returns the body, or the response if that is a redirect."""
        cookies = jar.filter_cookies(url) if jar else None
        host = self._host((url.host, url.port))
        shared.is_slow = partial(self._is_slow, host)
        allowed = not self._allowed.isdisjoint((url.host, f"{url.host}:{url.port}"))
        session = self._trusted if allowed else self._guarded
        async with host.slots:
            await host.wait_until_allowed()
            async with self._connections[host.speed]:
                with host.request(deadline.seconds_spent), ExitStack() as memory:
                    request = session.get(url, allow_redirects=False, cookies=cookies)
                    async with deadline, request as response:
                        if response.status in _REDIRECTS and "Location" in response.headers:
                            return response
                        if response.status in (408, 425, 429) or response.status >= 500:
                            host.pause(response.headers.get("Retry-After"))
                            raise UnusableImage("unavailable")
                        if response.status not in (200, 201, 202, 203, 206):
                            raise UnusableImage("gone")
                        body = await self._read(response, host, deadline, memory)
                    shared.memory.push(memory.pop_all())
                    return body

    def _is_slow(self, host: HostState) -> bool:
        speed = host.speed
        return speed == "slow" or (speed == "unknown" and self._connections[speed].locked())

    async def _read(
        self,
        response: aiohttp.ClientResponse,
        host: HostState,
        deadline: Deadline,
        memory: ExitStack,
    ) -> bytes:
        limit = self._settings.image_max_bytes
        if (response.content_length or 0) > limit:
            raise UnusableImage("too_large")
        # A compressed body's length says nothing about its size in memory.
        declared = 0 if "Content-Encoding" in response.headers else response.content_length or 0
        reservation: Reservation | None = None
        chunks, size = [], 0
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise UnusableImage("too_large")
            if reservation:
                reservation.note_received(size)
            elif max(size, declared) > LARGE_BYTES:
                reservation = Reservation(host, declared or limit, deadline)
                memory.callback(self._budget.release, reservation)
                await self._budget.reserve(reservation)
        if reservation:
            self._budget.note_downloaded(reservation, size)
        return b"".join(chunks)
