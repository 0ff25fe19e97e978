"""Reads verdicts by id, and writes them by compare-and-set, always with a TTL."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import redis

from feedsift.records.decision import Decision, with_decision
from feedsift.records.links import id_from_reference
from feedsift.records.verdict import DeletionMarker, Outcome, Verdict, sortable_time
from feedsift.settings import Settings

from .connection import connect_redis, translate_errors
from .keys import Keys
from .layout import LayoutTimer, after_following_layout, claim_layout
from .queries import Query, get_values, in_pipeline
from .replication import Replication

_WRITE = Path(__file__).with_name("write.lua").read_text()
_WRITE_DIGEST = hashlib.sha1(_WRITE.encode(), usedforsecurity=False).hexdigest()
_PAGE = 1000
# A decision outlives its verdict, so that it still holds if the post is sent again.
_DECISION_SECONDS = 365 * 86_400


class Written(NamedTuple):
    # A verdict becomes a deletion marker if its author's account has been deleted since the post.
    outcome: Outcome
    # The JSON that was stored, or None if Redis holds a newer revision.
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
        self._replication = Replication(settings.connect_seconds / 2)
        self._layout_read, self._layout_claimed = LayoutTimer(settings), LayoutTimer(settings)

    def run[Result](self, query: Query[Result]) -> Result:
        answer = None
        if self._layout_read.is_due():
            query = after_following_layout(self.keys, query, self._layout_read)
        with self.connected() as client:
            while True:
                try:
                    answer = query.send(answer)(client)
                except StopIteration as end:
                    result: Result = end.value
                    return result

    def read(self, ids: Sequence[str]) -> list[bytes | None]:
        """The stored JSON of each post's verdict or deletion marker."""
        return self.run(get_values(map(self.keys.verdict, ids)))

    def write(self, outcomes: Sequence[Outcome], *, restoring: bool = False) -> list[Written]:
        """Applies the moderator's decision to each outcome, if there is one, and stores it.

        With `restoring`, a verdict gets only the rest of its time to live, and does not replace
        one of the same revision that was decided later.
        """
        self._claim_layout()
        self._link_permalinks(outcomes := list(outcomes))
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
                text = call.text if answer == 1 else None
                results[index] = Written(outcomes[index], text, bool(call.decision))
                if isinstance(answer, list):
                    outcomes[index] = DeletionMarker.after(outcomes[index].id, int(answer[0]))
                    decisions[index] = call.decision
        return [results[index] for index in range(len(outcomes))]

    def keep_decisions(self, decisions: Sequence[Decision]) -> None:
        """Stores decisions without their posts, since a deleted title must not stay in Redis."""
        self._claim_layout()
        texts = {self.keys.decision(d.id): d.model_dump_json(exclude={"post"}) for d in decisions}
        with self.connected() as client:
            pipeline = client.pipeline(transaction=False)
            for key, text in texts.items():
                pipeline.set(key, text, ex=_DECISION_SECONDS)
            self._replication.execute(client, pipeline, texts)

    def note_deleted_author(self, author: str, timestamp_ms: int) -> None:
        """From now on, `write` stores a deletion marker for any earlier post of this author."""
        self._claim_layout()
        seconds, keys = (
            self.settings.posts_retention,
            [f"{s}deleted-authors" for s in self.keys.shards],
        )
        with self.connected() as client:
            pipeline = client.pipeline(transaction=False)
            for key in keys:
                pipeline.zadd(key, {author: timestamp_ms}, gt=True)
                pipeline.zremrangebyscore(key, 0, timestamp_ms - 1000 * seconds)
                pipeline.expire(key, seconds)
            self._replication.execute(client, pipeline, keys)

    def scan(self) -> Iterator[list[bytes]]:
        """Pages of every verdict and deletion marker."""
        with self.connected() as client:
            keys = client.scan_iter(self.keys.every_verdict, count=_PAGE)
            for page in batched(keys, _PAGE):
                yield [text for text in self.run(get_values(page)) if text]

    def ping(self) -> None:
        with self.connected() as client:
            client.ping()

    def close(self) -> None:
        if client := self._client:
            client.close()

    @contextmanager
    def connected(self) -> Iterator[Any]:
        """Gives redis-py's client, and turns its errors into `Unavailable`."""
        with translate_errors(self.settings):
            client = self._client = self._client or connect_redis(self.settings)
            try:
                yield client
            except redis.RedisError:
                # After a failover behind one address, the open connections lead to the old master.
                self._client = None
                raise

    def _claim_layout(self) -> None:
        if self._layout_claimed.is_due():
            with self.connected() as client:
                claim_layout(client, self.keys, self.settings.ttl_seconds)
            self._layout_claimed.note_checked()

    def _link_permalinks(self, outcomes: Sequence[Outcome]) -> None:
        """Those of Reddit and Bluesky hold their post's id, and need no key."""
        links = {
            self.keys.permalink(link): outcome.id
            for outcome in outcomes
            if isinstance(outcome, Verdict)
            and (link := outcome.post.permalink)
            and id_from_reference(link) != outcome.id
        }
        if links:
            ttl = self.settings.ttl_seconds
            with self.connected() as client:
                in_pipeline("set", [(key, post_id, ttl) for key, post_id in links.items()])(client)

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
                return self._replication.execute(client, pipeline, {call.shard for call in calls})

            try:
                return run()
            except redis.exceptions.NoScriptError:
                # The server is new or has restarted. Repeating a write that succeeded is harmless.
                client.script_load(_WRITE)
                return run()
