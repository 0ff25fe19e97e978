"""How a judge reports its timings, without depending on a metrics library."""

import time
from collections.abc import Awaitable
from typing import Protocol


class Observer(Protocol):
    def stage(self, name: str, seconds: float) -> None: ...

    def batch(self, graph: str, size: int) -> None: ...


async def timed[Result](observer: Observer | None, stage: str, work: Awaitable[Result]) -> Result:
    started = time.perf_counter()
    try:
        return await work
    finally:
        if observer:
            observer.stage(stage, time.perf_counter() - started)
