"""Serves `/<delay in ms>/<file name>` from a folder. It shares the cores, so it does little.

A URL's query follows the file's end, where decoders ignore it. Posts that were drawn with the same
picture thus get different bytes, and a worker must decode each.
"""

import asyncio
import sys
from functools import cache
from pathlib import Path


@cache
def picture(name):
    return (Path(sys.argv[1]) / Path(name.decode()).name).read_bytes()


def response(name, query):
    length = len(picture(name)) + len(query)
    parts = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length, picture(name), query
    return [*filter(None, parts)]


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.request = transport, b""

    def data_received(self, data):
        self.request += data
        if self.request.endswith(b"\r\n\r\n"):
            path, _, query = self.request.split()[1].partition(b"?")
            _, delay, name = path.split(b"/")
            self.request = b""
            loop = asyncio.get_running_loop()
            loop.call_later(int(delay) / 1000, self.transport.writelines, response(name, query))


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", int(sys.argv[2]), backlog=1024)
    await server.serve_forever()


asyncio.run(main())
