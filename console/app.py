"""Puts the API and the page together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings

from . import bank_routes, page_routes, review_routes, verdict_routes
from .access import Gate
from .backend import open_backend
from .reviews import Conflict


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with open_backend(settings) as backend:
            yield {"backend": backend}

    # FastAPI's own documentation pages load from a CDN. /openapi.json stays.
    app = FastAPI(
        title="feedsift",
        version=version("feedsift"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.settings = settings
    app.add_middleware(Gate, hosts=settings.console_hosts)
    for routes in (verdict_routes, review_routes, page_routes, bank_routes):
        app.include_router(routes.router, prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))

    @app.exception_handler(FeedsiftError)
    async def explain(_: Request, error: FeedsiftError) -> JSONResponse:
        status = {Unavailable: 503, Conflict: 409}.get(type(error), 422)
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    async def name_the_fields(_: Request, error: RequestValidationError) -> JSONResponse:
        problems = [{key: found[key] for key in ("loc", "msg", "type")} for found in error.errors()]
        return JSONResponse({"detail": problems}, 422)

    return app
