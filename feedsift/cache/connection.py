"""Connects to one Redis server, to a Sentinel group's master, or to a Cluster."""

from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from ..errors import FeedsiftError
from ..settings import Settings, without_secrets

# A cluster that cannot be reached raises the second, which is not a RedisError.
REDIS_ERRORS = (redis.RedisError, redis.exceptions.RedisClusterException)


def connect_redis(settings: Settings) -> Any:
    """Takes redis(s)://, redis(s)+cluster://a,b and redis(s)+sentinel://a,b/master."""
    address = settings.redis if "://" in settings.redis else f"redis://{settings.redis}"
    options: dict[str, Any] = {
        "socket_timeout": settings.connect_seconds,
        "socket_connect_timeout": settings.connect_seconds,
    }
    try:
        url = urlsplit(address)
        scheme, _, topology = url.scheme.partition("+")
        if not topology:
            return redis.Redis.from_url(address, retry=Retry(NoBackoff(), 1), **options)
        login, _, hosts = url.netloc.rpartition("@")
        options |= parse_url(f"{scheme}://{login}@any?{url.query}")
        options["ssl"] = options.pop("connection_class", None) is not None
        del options["host"]
        usual_port = 26379 if topology == "sentinel" else 6379
        parts = (urlsplit(f"//{host}") for host in hosts.split(","))
        nodes = [(part.hostname, part.port or usual_port) for part in parts]
        if topology == "cluster":
            return redis.RedisCluster(startup_nodes=[ClusterNode(*n) for n in nodes], **options)
        if topology == "sentinel":
            return _master(nodes, url.path.strip("/") or "mymaster", options)
    except (ValueError, TypeError):
        pass
    raise FeedsiftError(f"{without_secrets(address)} is not a Redis address; see docs/settings.md")


def _master(nodes: list[tuple[Any, int]], name: str, options: dict[str, Any]) -> Any:
    options["retry"] = Retry(NoBackoff(), 1)
    of_sentinels = options | {"username": None, "password": options.pop("sentinel_password", None)}
    of_sentinels.pop("sentinel_password", None)
    return redis.Sentinel(nodes, sentinel_kwargs=of_sentinels, **options).master_for(name)
