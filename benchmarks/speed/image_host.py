"""Serves `/<delay in ms>/<file name>` from a folder. It shares the cores, so it does little."""

import asyncio
import sys
from functools import cache
from pathlib import Path


@cache
def response(name):
    body = (Path(sys.argv[1]) / Path(name).name).read_bytes()
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.request = transport, b""

    def data_received(self, data):
        self.request += data
        if self.request.endswith(b"\r\n\r\n"):
            _, delay, name = self.request.split()[1].decode().partition("?")[0].split("/")
            self.request = b""
            loop = asyncio.get_running_loop()
            loop.call_later(int(delay) / 1000, self.transport.write, response(name))


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", int(sys.argv[2]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())
