"""Serves a folder's images on loopback, so that the demo fetches them as a worker would."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from feedsift.common.image_folder import find_image

from .processes import LOOPBACK


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve_images(folder: Path) -> Iterator[str]:
    """Gives `host:port`. `/<id>` is that post's image, and nothing else in the folder is served."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = find_image(folder, unquote(self.path[1:]))
            body = path.read_bytes() if path else b""
            with suppress(ConnectionError):
                self.send_response(200 if path else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Stays silent under the progress bar."""

    with _Server((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
