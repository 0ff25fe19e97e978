"""Loopback servers of the tests' own: an image host that misbehaves on request, and a proxy."""

import asyncio
import contextlib
import gzip
import io
import threading
from collections import Counter

from aiohttp import web

from feedsift.stack.processes import LOOPBACK, free_ports

from . import tiny
from .sasl import admit


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_repeated_scans(image, count, **options):
    data = encoded(image, **options)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * count + data[-2:]


class Background:
    """Runs `_start` and `_stop` on an event loop in a thread."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.call(self._start())
        return self

    def __exit__(self, *_):
        self.call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class ImageHost(Background):
    """`/image/0` and `/image/1` are the tiny task's colours. See `_answer` for the rest."""

    def __init__(self):
        (self.port,) = free_ports(1)
        self.address = f"{LOOPBACK}:{self.port}"
        self.bodies = {str(colour): encoded(tiny.picture(colour)) for colour in (0, 1)}
        self.requests = Counter()
        self.headers = {}
        self.active = self.most_active = 0
        # While this is clear, `/held/...` does not answer.
        self.released = threading.Event()
        self.stalled = False

    def url(self, path):
        return f"http://{self.address}/{path}"

    async def _start(self):
        app = web.Application()
        app.router.add_get("/{kind}/{name}", self._count)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self.port, backlog=1024).start()

    async def _stop(self):
        await self._runner.cleanup()

    async def _count(self, request):
        self.requests[request.path] += 1
        self.headers, self.last_target = request.headers, request.raw_path
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        try:
            return await self._answer(request, **request.match_info)
        finally:
            self.active -= 1

    async def _answer(self, request, kind, name):
        while self.stalled or (kind == "held" and not self.released.is_set()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await asyncio.sleep(float(request.query.get("delay", 0)))
        if kind == "status":
            return web.Response(status=int(name), headers=dict(request.query))
        if kind == "busy" and self.requests[request.path] == 1:
            return web.Response(status=429, headers=dict(request.query))
        if kind == "late" and self.requests[request.path] <= int(request.query["after"]):
            return web.Response(status=404)
        if kind == "trickle":
            return await self._trickle(request, declared=int(name))
        if kind == "redirect":
            raise web.HTTPFound(request.query.get("to", request.path))
        if kind == "cookie" and "seen" not in request.cookies:
            return web.Response(
                status=302, headers={"Location": request.path, "Set-Cookie": "seen=1"}
            )
        if kind == "odd":
            return web.Response(
                body=self.bodies[name], status=203, headers={"Policy": "x" * 20_000}
            )
        if kind == "gzip":
            body = gzip.compress(bytes(int(name)))
            return web.Response(body=body, headers={"Content-Encoding": "gzip"})
        if kind == "endless":
            await (response := web.StreamResponse()).prepare(request)
            with contextlib.suppress(ConnectionError):
                for _ in range(2000):
                    await response.write(bytes(int(name)))
                    await asyncio.sleep(0.01)
            return response
        return web.Response(body=self.bodies[name])

    async def _trickle(self, request, declared):
        """600 KB, and then a byte a second."""
        response = web.StreamResponse(headers={"Content-Length": str(declared)} if declared else {})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await response.write(bytes(600_000))
            for _ in range(600):
                await asyncio.sleep(1)
                await response.write(b"x")
        return response


async def _tunnel(reader, writer):
    host, _, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().rpartition(":")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return host, int(port)


class Proxy(Background):
    """Passes TCP on to a loopback port. It can end TLS, ask for a Kafka login, and cut the line.

    With no `target` it is an HTTP proxy, which a client tells where to connect.
    """

    def __init__(self, target, port=None, tls=None, login=None, host=LOOPBACK):
        self._login, self._host = login, host
        self.port = port or free_ports(1)[0]
        self.target, self._tls, self._writers = target, tls, set()

    def cut(self):
        self.call(self._stop())

    def restore(self):
        self.call(self._start())

    async def _start(self):
        self._server = await asyncio.start_server(self._join, self._host, self.port, ssl=self._tls)

    async def _stop(self):
        self._server.close()
        for writer in list(self._writers):
            writer.transport.abort()

    async def _join(self, reader, writer):
        try:
            address = (LOOPBACK, self.target) if self.target else await _tunnel(reader, writer)
            far_reader, far_writer = await asyncio.open_connection(*address)
        except (OSError, EOFError):
            writer.close()
        else:
            if self._login and not await admit(reader, writer, far_reader, far_writer, self._login):
                writer.close()
            await asyncio.gather(self._pass(reader, far_writer), self._pass(far_reader, writer))

    async def _pass(self, reader, writer):
        self._writers.add(writer)
        with contextlib.suppress(OSError):
            while self._server.is_serving() and (data := await reader.read(1 << 18)):
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()
