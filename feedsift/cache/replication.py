"""Makes a write count only once a replica has it, so that a failover cannot lose it."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import redis

_RECHECK_SECONDS = 1


class Replication:
    """Waits for one replica of each master that has any. Sentinel promotes the most up to date."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_ms = int(1000 * timeout_seconds)
        # For each master: when it was asked, and whether it had a replica then.
        self._replicated: dict[str, tuple[float, bool]] = {}

    def execute(self, client: Any, pipeline: Any, keys: Iterable[str]) -> list[Any]:
        """Runs a pipeline that writes these keys. Raises a `RedisError` if no replica confirms."""
        targets: list[dict[str, Any]] = [{}]
        if isinstance(client, redis.RedisCluster):
            nodes = {node.name: node for node in map(client.get_node_from_key, keys)}
            targets = [{"target_nodes": node} for node in nodes.values()]
        waits = [target for target in targets if self._has_replica(client, target)]
        # WAIT covers the writes of its own connection, so it goes into the same pipeline.
        for target in waits:
            pipeline.execute_command("WAIT", 1, self._timeout_ms, **target)
        answers = list(pipeline.execute())
        own = len(answers) - len(waits)
        if not all(answers[own:]):
            raise redis.TimeoutError("no replica confirmed the write")
        return answers[:own]

    def _has_replica(self, client: Any, target: dict[str, Any]) -> bool:
        name = target["target_nodes"].name if target else ""
        asked_at, has_replica = self._replicated.get(name, (-_RECHECK_SECONDS, False))
        if time.monotonic() - asked_at >= _RECHECK_SECONDS:
            server = client.get_redis_connection(target["target_nodes"]) if target else client
            self._replicated[name] = time.monotonic(), (has_replica := can_wait_for_replica(server))
        return has_replica


def can_wait_for_replica(server: Any) -> bool:
    """False without a replica that is in step, and where a managed service hides INFO or WAIT."""
    with suppress(redis.ResponseError):
        replicas = [v for v in server.info("replication").values() if isinstance(v, dict)]
        if any(replica.get("state") == "online" for replica in replicas):
            server.execute_command("WAIT", 0, 1)
            return True
    return False
