"""One target's cases, in Redis. Any number of processes may share them."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from feedsift.cache.queries import get_values
from feedsift.cache.store import VerdictStore

from .events import Case

# As long as a decision, which may be undone at any time.
_OPEN_CASE_SECONDS = 365 * 86_400
# KEYS: the case, the due set, the failed set. ARGV: what the case must be now, what it becomes,
# seconds to live, the post's id, its place (due, failed or neither), the time, and whether that
# time replaces an earlier one. Without the last, a delivery that is under way keeps its lease.
_REPLACE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
for place, key in pairs({due = KEYS[2], failed = KEYS[3]}) do
  if place ~= ARGV[5] then redis.call('ZREM', key, ARGV[4])
  elseif ARGV[7] == '1' then redis.call('ZADD', key, ARGV[6], ARGV[4])
  else redis.call('ZADD', key, 'NX', ARGV[6], ARGV[4]) end
end
return 1
"""
# KEYS: the due set, the mark of a stopped target. ARGV: now, the lease's end, the target's address.
_LEASE = """
if redis.call('GET', KEYS[2]) == ARGV[3] then return false end
local id = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 1)[1]
if id then redis.call('ZADD', KEYS[1], ARGV[2], id) end
return id
"""


class Outbox:
    """Every method blocks, and may be called again after `Unavailable`."""

    def __init__(self, store: VerdictStore, target: str, address: str = "") -> None:
        """`address` tells a changed target from the one that was stopped."""
        self._store, self._address = store, address
        self._prefix = store.keys.target(target)
        self._due, self._failed, self._stopped = (
            self._prefix + name for name in ("due", "failed", "stopped")
        )

    def read(self, ids: Sequence[str]) -> list[Case | None]:
        texts = self._store.run(get_values(map(self._key, ids)))
        return [Case.model_validate_json(text) if text else None for text in texts]

    def change(
        self, post_id: str, change: Callable[[Case], Case], due: float | None = None
    ) -> Case:
        """`change` is called again if another process came first. `due` ends a lease."""
        keys = self._key(post_id), self._due, self._failed
        while True:
            held = self._store.run(get_values(keys[:1]))[0] or b""
            case = change(Case.model_validate_json(held) if held else Case())
            place = "failed" if case.failure else "due" if case.events else ""
            seconds = (
                _OPEN_CASE_SECONDS if place or case.standing else self._store.settings.ttl_seconds
            )
            when = due or time.time(), int(due is not None)
            command = (
                "EVAL",
                _REPLACE,
                3,
                *keys,
                held,
                case.to_json(),
                seconds,
                post_id,
                place,
                *when,
            )
            if self._store.write_durably([command], keys)[0]:
                return case

    def lease(self, seconds: float) -> str | None:
        """The id of a post with an event to send. No other caller gets it for so long."""
        now = time.time()
        with self._store.connected() as client:
            found = client.eval(
                _LEASE, 2, self._due, self._stopped, now, now + seconds, self._address
            )
        return found.decode() if found else None

    def stop(self) -> None:
        with self._store.connected() as client:
            client.set(self._stopped, self._address)

    def resume(self) -> None:
        with self._store.connected() as client:
            client.delete(self._stopped)

    def failures(self) -> Iterator[tuple[str, Case]]:
        return ((i, case) for i, case in self._cases_in(self._failed) if case.failure)

    def waiting(self) -> Iterator[tuple[str, Case]]:
        """Every case that has an event, whether that is due or was given up."""
        yield from self._cases_in(self._due)
        yield from self._cases_in(self._failed)

    def counts(self) -> tuple[int, int]:
        """The posts whose events wait, and those whose event was given up."""
        with self._store.connected() as client:
            return client.zcard(self._due), client.zcard(self._failed)

    def _cases_in(self, place: str) -> Iterator[tuple[str, Case]]:
        with self._store.connected() as client:
            ids = [post_id.decode() for post_id in client.zrange(place, 0, -1)]
        for some in batched(ids, 500, strict=False):
            yield from ((i, case) for i, case in zip(some, self.read(some), strict=True) if case)

    def _key(self, post_id: str) -> str:
        return f"{self._prefix}case:{post_id}"
