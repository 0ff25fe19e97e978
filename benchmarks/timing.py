"""A deployment with no model, and the range of a call's times."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from tests.support import servers
from tests.support.network import ImageHost
from tests.support.rig import Rig


@contextmanager
def deployment() -> Iterator[Rig]:
    with ExitStack() as exits:
        enter = exits.enter_context
        folder = Path(enter(TemporaryDirectory()))
        kafka, redis = enter(servers.everyday_broker(folder)), enter(servers.start_redis(folder))
        options = {"matcher": "none", "connect_seconds": 20, "kafka_idle_seconds": 0.05}
        yield enter(Rig(folder, enter(ImageHost()), kafka=kafka, redis=redis.url, **options))


def report(name: str, call: Callable[[], object], times: int) -> None:
    """Prints the median, and the range that leaves out a tenth of the times at each end."""
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        call()
        taken.append(1000 * (time.perf_counter() - started))
    low, median, high = quantiles(taken, n=10, method="inclusive")[::4]
    print(f"  {name}: {median:,.2f} ms ({low:,.2f} to {high:,.2f})", flush=True)
