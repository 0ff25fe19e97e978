"""Whether Redis takes a worker's writes, and keeps them."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import redis

from feedsift.cache.replication import can_wait_for_replica
from feedsift.cache.store import VerdictStore
from feedsift.records.verdict import DeletionMarker, Revision
from feedsift.settings import Settings, without_secrets

from .finding import Finding

# No post can have this id, because of the space.
_PROBE = DeletionMarker(id="feedsift doctor", revision=Revision(0, 0), deleted=True)
_REBUILD = "`feedsift worker --rebuild-cache`"


def check_redis(settings: Settings) -> Iterator[Finding]:
    with closing(VerdictStore(settings.model_copy(update={"ttl_seconds": 1}))) as store:
        store.ping()
        yield "ok", f"Redis answers at {without_secrets(settings.redis)}"
        # The write that a worker makes, of a key that lives for a second.
        store.write([_PROBE])
        with store.connected() as client:
            if isinstance(client, redis.RedisCluster):
                yield from _check_spread(store, client)
            yield from dict.fromkeys(f for one in masters_of(client) for f in _check_master(one))


def masters_of(client: Any) -> list[Any]:
    if isinstance(client, redis.RedisCluster):
        return [client.get_redis_connection(node) for node in client.get_primaries()]
    return [client]


def _check_spread(store: VerdictStore, cluster: Any) -> Iterator[Finding]:
    if not store.keys.is_spread:
        used = {cluster.get_node_from_key(shard).name for shard in store.keys.shards}
        yield (
            "warn",
            f"The cache has plain hash tags, which lie unevenly on {len(used)} of the "
            f"{len(cluster.get_primaries())} masters. To spread it, run {_REBUILD} with a new "
            "FEEDSIFT_REDIS_PREFIX, and give that to workers and readers.",
        )


def _check_master(master: Any) -> Iterator[Finding]:
    try:
        info = master.info()
    except redis.ResponseError:
        problem = "Redis refuses INFO, so no write waits for a replica"
        yield "warn", f"{problem}. After a failover, run {_REBUILD}."
        return
    if info.get("maxmemory") and info["maxmemory_policy"] != "noeviction":
        problem = "When it is full, Redis will drop verdicts and deletion markers"
        yield "warn", f"{problem}. Set maxmemory-policy noeviction."
    if can_wait_for_replica(master):
        yield "ok", "Each write to Redis waits for a replica"
    elif info.get("connected_slaves"):
        problem = "Redis refuses WAIT, or no replica is in step, so a failover can lose verdicts"
        yield "warn", f"{problem}. After one, run {_REBUILD}."
    elif not info.get("aof_enabled"):
        problem = "Redis has no replica and no append-only file, so a crash loses verdicts"
        yield "warn", f"{problem}. Set appendonly yes, or after a crash run {_REBUILD}."
