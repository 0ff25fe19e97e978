"""Reads verdicts by id, and writes them by compare-and-set, always with a TTL."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import redis

from ..decisions import Decision, with_decision
from ..errors import Unavailable
from ..settings import Settings, without_secrets
from ..verdicts import Outcome, Verdict, sortable_time
from .connection import REDIS_ERRORS, connect_redis
from .keys import Keys

_WRITE = Path(__file__).with_name("write.lua").read_text()
_WRITE_DIGEST = hashlib.sha1(_WRITE.encode(), usedforsecurity=False).hexdigest()
_PAGE = 1000
# A decision outlives its verdict, so that it still holds if the post is sent again.
_DECISION_SECONDS = 365 * 86_400


class Written(NamedTuple):
    # None if Redis holds a newer one.
    text: bytes | None
    has_decision: bool


class _Call(NamedTuple):
    """The keys and arguments that write.lua takes."""

    verdict_key: str
    decision_key: str
    text: bytes
    decision: bytes
    seconds_left: int
    shard: str
    expired: str
    index_seconds: int
    tie: str


class VerdictStore:
    """Every failure to read or write is `Unavailable`. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = Keys(settings.redis_prefix)
        self._client: Any = None

    def read(self, ids: Sequence[str]) -> list[bytes | None]:
        return self._get([self.keys.verdict(post_id) for post_id in ids])

    def write(self, outcomes: Sequence[Outcome], *, restoring: bool = False) -> list[Written]:
        """Applies the moderator's decision to each outcome, if there is one, and stores it.

        With `restoring`, a verdict gets only the rest of its time to live, and does not replace
        one of the same revision that was decided later.
        """
        results: dict[int, Written] = {}
        decisions = dict.fromkeys(range(len(outcomes)), b"")
        now = datetime.now(UTC)
        expired = sortable_time(now - timedelta(seconds=self.settings.ttl_seconds))
        while decisions:
            calls = [
                self._write_call(outcomes[index], decision, now, expired, restoring)
                for index, decision in decisions.items()
            ]
            answers = list(zip(decisions, calls, self._run_script(calls), strict=True))
            decisions = {i: answer for i, _, answer in answers if isinstance(answer, bytes)}
            for index, call, answer in answers:
                results[index] = Written(call.text if answer == 1 else None, bool(call.decision))
        return [results[index] for index in range(len(outcomes))]

    def keep_decisions(self, decisions: Sequence[Decision]) -> None:
        """Without their posts: a deleted post's title must leave Redis with its verdict."""
        with self.connected() as client:
            pipeline = client.pipeline(transaction=False)
            for decision in decisions:
                text = decision.model_dump_json(exclude={"post"})
                pipeline.set(self.keys.decision(decision.id), text, ex=_DECISION_SECONDS)
            pipeline.execute()

    def scan(self) -> Iterator[list[bytes]]:
        """Pages of every verdict and deletion marker."""
        with self.connected() as client:
            keys = client.scan_iter(self.keys.every_verdict, count=_PAGE)
            for page in batched(keys, _PAGE):
                yield [text for text in self._get([*page]) if text]

    def ping(self) -> None:
        with self.connected() as client:
            client.ping()

    def describe_servers(self) -> list[dict[str, Any]]:
        """`INFO` of each server that takes writes."""
        with self.connected() as client:
            if isinstance(client, redis.RedisCluster):
                return [client.get_redis_connection(n).info() for n in client.get_primaries()]
            return [client.info()]

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    @contextmanager
    def connected(self) -> Iterator[Any]:
        try:
            if self._client is None:
                self._client = connect_redis(self.settings)
            yield self._client
        except REDIS_ERRORS as error:
            # A failed pipeline quotes its command, and a Sentinel's error its connection options.
            reason = str(error).rpartition("caused error: ")[2].partition(" : ")[0]
            raise Unavailable(
                f"Redis at {without_secrets(self.settings.redis)} cannot be used ({reason}). "
                "Set FEEDSIFT_REDIS to your server, or start a local one with `feedsift up`."
            ) from None

    def _write_call(
        self, outcome: Outcome, decision: bytes, now: datetime, expired: str, restoring: bool
    ) -> _Call:
        ttl = left = self.settings.ttl_seconds
        if isinstance(outcome, Verdict):
            outcome = with_decision(outcome, Decision.parse(decision) if decision else None)
            left -= restoring * max(0, int((now - outcome.decided_at).total_seconds()))
        return _Call(
            verdict_key=self.keys.verdict(outcome.id),
            decision_key=self.keys.decision(outcome.id),
            text=outcome.to_json(),
            decision=decision,
            seconds_left=max(left, 1),
            shard=self.keys.shard(outcome.id),
            expired=expired,
            index_seconds=ttl,
            tie="later" if restoring else "",
        )

    def _run_script(self, calls: list[_Call]) -> list[Any]:
        with self.connected() as client:

            def run() -> list[Any]:
                pipeline = client.pipeline(transaction=False)
                for call in calls:
                    pipeline.execute_command("EVALSHA", _WRITE_DIGEST, 2, *call)
                return list(pipeline.execute())

            try:
                return run()
            except redis.exceptions.NoScriptError:
                # A new or restarted server. Writes that another did take are safe to repeat.
                client.script_load(_WRITE)
                return run()

    def _get(self, keys: list[Any]) -> list[bytes | None]:
        with self.connected() as client:
            # In a cluster, one MGET cannot span slots.
            get = client.mget_nonatomic if isinstance(client, redis.RedisCluster) else client.mget
            return list(get(keys)) if keys else []
