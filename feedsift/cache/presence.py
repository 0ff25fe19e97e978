"""Who is at work now: the workers that run, and the posts that moderators have open."""

import time
from collections.abc import Sequence

from .queries import get_values
from .store import VerdictStore

_WORKER_SECONDS = 20
_CLAIM_SECONDS = 10


def note_worker(store: VerdictStore, name: str, *, is_running: bool = True) -> None:
    with store.connected() as client:
        pipeline, key = client.pipeline(transaction=False), store.keys.workers
        pipeline.zadd(key, {name: time.time() if is_running else 0})
        pipeline.zremrangebyscore(key, 0, time.time() - _WORKER_SECONDS)
        pipeline.expire(key, _WORKER_SECONDS)
        pipeline.execute()


def count_workers(store: VerdictStore) -> int:
    with store.connected() as client:
        return int(client.zcount(store.keys.workers, time.time() - _WORKER_SECONDS, "+inf"))


def claim_first_free(
    store: VerdictStore, holder: str, wanted: Sequence[str], left: str | None
) -> str | None:
    """Claims, or renews, the first of these that nobody else has. It gives up `left`.

    A claim only steers moderators apart. It lapses by itself, and forbids nothing.
    """
    with store.connected() as client:
        if (
            left
            and left not in wanted[:1]
            and client.get(store.keys.claim(left)) == holder.encode()
        ):
            client.delete(store.keys.claim(left))
        for name in wanted:
            key = store.keys.claim(name)
            if (
                client.set(key, holder, nx=True, ex=_CLAIM_SECONDS)
                or client.get(key) == holder.encode()
            ):
                client.expire(key, _CLAIM_SECONDS)
                return name
    return None


def holders_of(store: VerdictStore, names: Sequence[str]) -> dict[str, str]:
    holders = store.run(get_values(map(store.keys.claim, names)))
    return {name: holder.decode() for name, holder in zip(names, holders, strict=True) if holder}
