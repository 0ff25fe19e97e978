"""The threads that compare pictures and search vectors."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

# Each thread that has found keypoints keeps about 30 MB, so there are few.
_THREADS = ThreadPoolExecutor(2, "matching")


async def off_the_loop[Result](call: Callable[..., Result], *arguments: object) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, call, *arguments)
