"""Verdicts in Redis: one key for each post, written by compare-and-set, always with a TTL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .errors import FeedsiftError, Unavailable
from .settings import Settings, without_secrets
from .verdicts import Deleted, Verdict

_KEEP_NEWEST = (files("feedsift") / "keep_newest.lua").read_text()


class VerdictStore:
    """Every failure to read or write is `Unavailable`. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = settings.redis if "://" in settings.redis else f"redis://{settings.redis}"
        try:
            self._redis = redis.Redis.from_url(
                url,
                socket_timeout=settings.connect_seconds,
                socket_connect_timeout=settings.connect_seconds,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            raise FeedsiftError(f"{without_secrets(url)} is not a redis:// address") from None
        self._keep_newest = self._redis.register_script(_KEEP_NEWEST)

    def read(self, ids: Sequence[str]) -> list[bytes | None]:
        with self._reaching_redis():
            held: list[bytes | None] = self._redis.mget(map(self._key, ids)) if ids else []
            return held

    def write(self, outcomes: Sequence[tuple[Verdict | Deleted, bytes]]) -> list[bool]:
        """Takes each outcome with its JSON. False means that Redis holds a higher revision."""
        with self._reaching_redis():
            pipeline = self._redis.pipeline(transaction=False)
            for outcome, text in outcomes:
                arguments = (text, *outcome.revision, self._settings.ttl_seconds)
                self._keep_newest([self._key(outcome.id)], arguments, pipeline)
            return [bool(stored) for stored in pipeline.execute()]

    def ping(self) -> None:
        with self._reaching_redis():
            self._redis.ping()

    def close(self) -> None:
        self._redis.close()

    def _key(self, post_id: str) -> str:
        return f"{self._settings.redis_prefix}:verdict:{post_id}"

    @contextmanager
    def _reaching_redis(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            # A failed pipeline quotes its command, which holds a whole verdict.
            reason = str(error).rpartition("caused error: ")[2]
            raise Unavailable(
                f"Redis at {without_secrets(self._settings.redis)} cannot be used ({reason}). "
                "Set FEEDSIFT_REDIS to your server, or start a local one with `feedsift up`."
            ) from error
