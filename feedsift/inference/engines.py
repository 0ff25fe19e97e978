"""Opens the engine that the settings name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from feedsift.settings import Settings

from .engine import Engine


@asynccontextmanager
async def open_engine(settings: Settings) -> AsyncIterator[Engine]:
    engine: Engine
    if settings.engine == "triton":
        from .triton import TritonEngine

        engine = TritonEngine(settings)
    else:
        from .local import LocalEngine

        engine = LocalEngine(settings, follow=True)
    try:
        yield engine
    finally:
        await engine.close()
