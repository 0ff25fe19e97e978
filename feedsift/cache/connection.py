"""Connects to one Redis server, to a Sentinel group's master, or to a Cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings, without_secrets

# Each follower holds a connection, and redis-py would refuse the 101st.
_MAX_CONNECTIONS = 10_000


def connect_redis(settings: Settings, *, for_asyncio: bool = False) -> Any:
    """Takes redis(s)://, redis(s)+cluster://a,b and redis(s)+sentinel://a,b/master."""
    # The two packages have the same classes under the same names.
    api = import_module("redis.asyncio" if for_asyncio else "redis")
    address = settings.redis if "://" in settings.redis else f"redis://{settings.redis}"
    options: dict[str, Any] = {
        "socket_timeout": settings.connect_seconds,
        "socket_connect_timeout": settings.connect_seconds,
        "max_connections": _MAX_CONNECTIONS,
    }
    retry_once = api.retry.Retry(NoBackoff(), 1)
    try:
        url = urlsplit(address)
        scheme, _, topology = url.scheme.partition("+")
        if not topology:
            return api.Redis.from_url(address, retry=retry_once, **options)
        login, _, hosts = url.netloc.rpartition("@")
        options |= parse_url(f"{scheme}://{login}@any?{url.query}")
        options["ssl"] = options.pop("connection_class", None) is not None
        del options["host"]
        usual_port = 26379 if topology == "sentinel" else 6379
        parts = (urlsplit(f"//{host}") for host in hosts.split(","))
        nodes = [(part.hostname, part.port or usual_port) for part in parts]
        if topology == "cluster":
            startup_nodes = [api.cluster.ClusterNode(*node) for node in nodes]
            return api.RedisCluster(startup_nodes=startup_nodes, **options)
        if topology == "sentinel":
            options["retry"] = retry_once
            sentinel_login = {"username": None, "password": options.pop("sentinel_password", None)}
            sentinels = api.Sentinel(nodes, sentinel_kwargs=options | sentinel_login, **options)
            return sentinels.master_for(url.path.strip("/") or "mymaster")
    except (ValueError, TypeError):
        pass
    raise FeedsiftError(f"{without_secrets(address)} is not a Redis address; see docs/settings.md")


@contextmanager
def translate_errors(settings: Settings) -> Iterator[None]:
    """Turns redis-py's errors into `Unavailable`, with a message that holds no secret."""
    try:
        yield
    # A cluster that cannot be reached raises the second, which is not a RedisError.
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        # A failed pipeline quotes its command, and a Sentinel's error its connection options.
        reason = str(error).rpartition("caused error: ")[2].partition(" : ")[0]
        address = without_secrets(settings.redis)
        raise Unavailable(
            f"Redis at {address} cannot be used ({reason}). {_fix_for(error, settings)}"
        ) from None


def _fix_for(error: Exception, settings: Settings) -> str:
    # A cluster's client wraps the cause.
    causes = [error, error.__cause__]
    if any(isinstance(cause, redis.AuthenticationError) for cause in causes):
        return "The login failed. Check the user and the password in FEEDSIFT_REDIS."
    # Inside a script, a denied command is a plain error.
    is_denied = "user executing the script" in str(error) or "ACL failure" in str(error)
    if is_denied or any(isinstance(c, redis.exceptions.NoPermissionError) for c in causes):
        keys = f"{settings.redis_prefix}:*"
        return f"An ACL denies this user access. It needs scripts, and to write the keys `{keys}`."
    if isinstance(error, redis.ReadOnlyError):
        return "It is a replica. Give the master's address, or Sentinel's."
    if isinstance(error, redis.OutOfMemoryError):
        return "It is full. Raise maxmemory, or lower `allowed_ttl_seconds` or `ttl_seconds`."
    if isinstance(error, redis.ResponseError):
        return "The server answered with this error; its log may say more."
    if "redis" in settings.model_fields_set:
        return "Check that it and its replicas run, and the address in FEEDSIFT_REDIS."
    return "Set FEEDSIFT_REDIS to your server, or start a local one with `feedsift up`."
