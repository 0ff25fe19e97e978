"""Verdicts in Redis: one key for each post, written by compare-and-set, always with a TTL."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import islice
from typing import Any

import redis

from .errors import Unavailable
from .redis_connection import REDIS_ERRORS, connect_redis
from .settings import Settings, without_secrets
from .verdicts import Deleted, Verdict

_KEEP_NEWEST = (files("feedsift") / "keep_newest.lua").read_text()
_PAGE = 1000


class VerdictStore:
    """Every failure to read or write is `Unavailable`. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None
        self._prefix = f"{settings.redis_prefix}:verdict:"

    def read(self, ids: Sequence[str]) -> list[bytes | None]:
        return self._get([self._prefix + post_id for post_id in ids])

    def write(self, outcomes: Sequence[tuple[Verdict | Deleted, bytes]]) -> list[bool]:
        """Takes each outcome with its JSON. False means that Redis holds a higher revision."""
        ttl = self._settings.ttl_seconds
        return self._keep_newest([(outcome, text, ttl, "") for outcome, text in outcomes])

    def restore(self, outcomes: Sequence[tuple[Verdict | Deleted, bytes, float]]) -> None:
        """Takes each outcome with its JSON and age. It gets only the rest of its time to live."""
        ttl = self._settings.ttl_seconds
        self._keep_newest(
            [
                (o, text, int(ttl - max(age, 0)), "later")
                for o, text, age in outcomes
                if age < ttl - 1
            ]
        )

    def scan(self) -> Iterator[list[bytes]]:
        """Pages of everything that is stored."""
        with self._redis() as client:
            pattern = re.sub(r"([*?\[\]\\])", r"\\\1", self._prefix) + "*"
            keys = client.scan_iter(pattern, count=_PAGE)
            while page := list(islice(keys, _PAGE)):
                yield [text for text in self._get(page) if text]

    def ping(self) -> None:
        with self._redis() as client:
            client.ping()

    def describe_servers(self) -> list[dict[str, Any]]:
        """`INFO` of each server that takes writes."""
        with self._redis() as client:
            if isinstance(client, redis.RedisCluster):
                return [client.get_redis_connection(n).info() for n in client.get_primaries()]
            return [client.info()]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _get(self, keys: list[Any]) -> list[bytes | None]:
        with self._redis() as client:
            # In a cluster, one MGET cannot span slots.
            get = client.mget_nonatomic if isinstance(client, redis.RedisCluster) else client.mget
            return list(get(keys)) if keys else []

    def _keep_newest(self, writes: list[tuple[Verdict | Deleted, bytes, int, str]]) -> list[bool]:
        with self._redis() as client:
            script = client.script_load(_KEEP_NEWEST)
            pipeline = client.pipeline(transaction=False)
            for outcome, text, ttl, tie in writes:
                key = self._prefix + outcome.id
                pipeline.execute_command(
                    "EVALSHA", script, 1, key, text, *outcome.revision, ttl, tie
                )
            return [bool(stored) for stored in pipeline.execute()]

    @contextmanager
    def _redis(self) -> Iterator[Any]:
        try:
            if self._client is None:
                self._client = connect_redis(self._settings)
            yield self._client
        except REDIS_ERRORS as error:
            # A failed pipeline quotes its command, and a Sentinel's error its connection options.
            reason = str(error).rpartition("caused error: ")[2].partition(" : ")[0]
            raise Unavailable(
                f"Redis at {without_secrets(self._settings.redis)} cannot be used ({reason}). "
                "Set FEEDSIFT_REDIS to your server, or start a local one with `feedsift up`."
            ) from None
