"""`/healthz`, `/readyz` and `/metrics`."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler


@dataclass
class Health:
    """A process is live while its consumer's loop runs, even in an outage.

    It is ready while it is a member of its group.
    """

    stuck_after_seconds: float
    last_heartbeat: float | None = None
    in_group: bool = False

    def heartbeat(self) -> None:
        self.last_heartbeat = time.monotonic()

    @property
    def live(self) -> bool:
        return (
            self.last_heartbeat is None
            or time.monotonic() - self.last_heartbeat < self.stuck_after_seconds
        )


@asynccontextmanager
async def serve_health(health: Health, host: str, port: int | None) -> AsyncIterator[None]:
    """Runs on the event loop, so a loop that is stuck fails the probes too."""

    async def live(_: web.Request) -> web.Response:
        return _answer(health.live, "the consumer's loop is stuck")

    async def ready(_: web.Request) -> web.Response:
        return _answer(health.live and health.in_group, "not a member of the group")

    app = web.Application()
    app.router.add_get("/healthz", live)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", make_aiohttp_handler())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if port is not None:
            await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()


def _answer(good: bool, otherwise: str) -> web.Response:
    return web.Response(status=200 if good else 503, text="ok" if good else otherwise)
