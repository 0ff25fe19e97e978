"""Downloads images from strangers' URLs, within limits of address, time, size and rate."""

import asyncio
import random
import socket
import string
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any, Self
from urllib.parse import quote, urljoin, urlsplit

import aiohttp
from yarl import URL

from .addresses import is_public
from .errors import ImageProblem
from .images import LARGE_BYTES, UnusableImage
from .settings import Settings

MAX_REDIRECTS = 5
# A post waits this long for a host that asked for a pause. After that its image is unavailable.
MAX_PAUSE_SECONDS = 15

_HEADERS = {
    # i.redd.it serves a web page unless it is asked for an image.
    "Accept": "image/jpeg,image/png,image/webp,image/gif,image/avif,image/*;q=0.8",
    "User-Agent": "feedsift (image fetcher for moderation)",
}
_REDIRECTS = (301, 302, 303, 307, 308)
_LARGE_DOWNLOADS = 8
_DOWN_AFTER_TIMEOUTS = 20
_DOWN_SECONDS = 5

# Not an exception, whose traceback would keep a part of the body until garbage is next collected.
_Result = bytes | ImageProblem


class _Host:
    """One server's share of the connections, and what it last told us."""

    def __init__(self, connections: int) -> None:
        self.slots = asyncio.Semaphore(connections)
        self.paused_until = 0.0
        self.down_until = 0.0
        self.timeouts = 0

    async def wait_for_turn(self) -> None:
        give_up_at = time.monotonic() + MAX_PAUSE_SECONDS
        while self.paused_until > time.monotonic():
            if self.paused_until > give_up_at:
                raise UnusableImage("unavailable")
            await asyncio.sleep(self.paused_until - time.monotonic())
        if self.down_until > time.monotonic():
            raise UnusableImage("unavailable")

    def timed_out(self) -> None:
        """Posts that queued for a stalled host would fill the worker and hold up all others."""
        self.timeouts += 1
        if self.timeouts >= _DOWN_AFTER_TIMEOUTS:
            self.down_until = time.monotonic() + _DOWN_SECONDS


class _Download:
    """Its slots are freed when it has ended, and so has every use of its body."""

    def __init__(self, start: Callable[[ExitStack], Coroutine[Any, Any, _Result]]) -> None:
        self._slots = ExitStack()
        self._holders = 1
        self.task = asyncio.create_task(start(self._slots))
        self.task.add_done_callback(lambda _: self._let_go())

    async def join(self, in_use: ExitStack) -> bytes:
        self._holders += 1
        in_use.callback(self._let_go)
        result = await asyncio.shield(self.task)
        if isinstance(result, str):
            raise UnusableImage(result)
        return result

    def _let_go(self) -> None:
        self._holders -= 1
        if not self._holders:
            self._slots.close()


class ImageFetcher:
    """`fetch` returns the body or raises `UnusableImage`, always within a bounded time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._allowed = {host.lower() for host in settings.image_allowed_hosts}
        self._host = lru_cache(4096)(lambda _origin: _Host(settings.image_host_connections))
        self._running: dict[str, _Download] = {}
        self._large_slots = asyncio.Semaphore(_LARGE_DOWNLOADS)

    async def __aenter__(self) -> Self:
        session = partial(
            aiohttp.ClientSession,
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        self._guarded = session(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_public_only)
        )
        self._trusted = session(connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        for download in self._running.values():
            download.task.cancel()
        await self._guarded.close()
        await self._trusted.close()

    async def fetch(self, url: str) -> bytes:
        with ExitStack() as in_use:
            return await self.borrow(url, in_use)

    async def borrow(self, url: str, in_use: ExitStack) -> bytes:
        """A large body keeps its slot until `in_use` ends, so few can wait to be decoded.

        Concurrent calls for one URL share one download.
        """
        if url not in self._running:
            self._running[url] = download = _Download(partial(self._with_retries, url))
            download.task.add_done_callback(lambda _: self._running.pop(url))
        return await self._running[url].join(in_use)

    async def _with_retries(self, url: str, slots: ExitStack) -> _Result:
        # Not tenacity, which took a twentieth of the worker's time even when nothing failed.
        result = await self._attempt(url, slots)
        for retry in range(self._settings.image_attempts - 1):
            if result != "unavailable":
                break
            await asyncio.sleep(random.uniform(0, min(2**retry, 10) / 2))
            result = await self._attempt(url, slots)
        return result

    async def _attempt(self, url: str, slots: ExitStack) -> _Result:
        with ExitStack() as taken:
            try:
                body = await self._follow_redirects(url, taken)
            except UnusableImage as error:
                return error.problem
            slots.push(taken.pop_all())
        return body

    async def _follow_redirects(self, address: str, slots: ExitStack) -> bytes:
        deadline = _Deadline(self._settings.image_deadline_seconds)
        try:
            url = _parse(address)
            for _ in range(MAX_REDIRECTS + 1):
                answer = await self._get(url, deadline, slots)
                if isinstance(answer, bytes):
                    return answer
                url = _parse(answer, url)
        except aiohttp.ClientConnectorError as error:
            refused = isinstance(error.os_error, _NotPublic) or _NotPublic.TEXT in str(error)
            raise UnusableImage("blocked" if refused else "unavailable") from error
        except ValueError as error:
            raise UnusableImage("blocked") from error
        except (aiohttp.ClientError, OSError) as error:
            raise UnusableImage("unavailable") from error
        raise UnusableImage("gone")

    async def _get(self, url: URL, deadline: "_Deadline", slots: ExitStack) -> bytes | str:
        """The body, or where to look next."""
        host = self._host((url.host, url.port))
        allowed = not self._allowed.isdisjoint((url.host, f"{url.host}:{url.port}"))
        session = self._trusted if allowed else self._guarded
        async with host.slots:
            await host.wait_for_turn()
            try:
                async with deadline, session.get(url, allow_redirects=False) as response:
                    host.timeouts = 0
                    if response.status in _REDIRECTS and "Location" in response.headers:
                        return response.headers["Location"]
                    if response.status in (408, 425, 429) or response.status >= 500:
                        pause = _retry_after(response.headers.get("Retry-After"))
                        host.paused_until = max(host.paused_until, time.monotonic() + pause)
                        raise UnusableImage("unavailable")
                    if response.status != 200:
                        raise UnusableImage("gone")
                    return await self._read(response, deadline, slots)
            except TimeoutError:
                host.timed_out()
                raise

    async def _read(
        self, response: aiohttp.ClientResponse, deadline: "_Deadline", slots: ExitStack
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


class _Deadline:
    """Time for a whole download. It stands still while we, not the host, are the delay."""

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


class _NotPublic(OSError):
    TEXT = "not a public address"


def _public_only(target: aiohttp.AddrInfoType) -> socket.socket:
    """Sees the very address that will be connected to, so DNS cannot change after the check."""
    family, kind, protocol, _, address = target
    if not is_public(str(address[0])):
        raise _NotPublic(_NotPublic.TEXT)
    return socket.socket(family, kind, protocol)


def _parse(address: str, base: URL | None = None) -> URL:
    parts = urlsplit(urljoin(str(base), address) if base else address)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UnusableImage("blocked")
    # Escapes stay as they are, since a signature may cover them.
    path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    return URL(f"{origin}{path}?{query}" if query else f"{origin}{path}", encoded=True)


def _retry_after(header: str | None) -> float:
    """Seconds to leave the host alone, at most an hour."""
    if not header:
        return 0
    try:
        is_count = header.isdecimal()
        seconds = (
            int(header) if is_count else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except ValueError:
        return 0
    return min(seconds, 3600)
