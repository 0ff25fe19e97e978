"""Reads verdicts by id, and writes them by compare-and-set, always with a TTL."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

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

# `new` replaces a verdict of the same revision. `change` is a stored verdict that was altered, and
# `restore` one from the topic: both get only the rest of their time, and lose to one judged later.
Mode = Literal["new", "change", "restore"]


class Accusation(NamedTuple):
    """What a post's earlier verdict said, if it did not allow the post."""

    action: str
    label: str
    subreddit: str


class Written(NamedTuple):
    # A verdict becomes a deletion marker if its author's account has been deleted since the post.
    outcome: Outcome
    # The JSON that was stored, or None if Redis holds a newer revision.
    text: bytes | None
    replaced: Accusation | None = None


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
    mode: Mode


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

    def write(self, outcomes: Sequence[Outcome], mode: Mode = "new") -> list[Written]:
        """Applies the moderator's decision to each outcome, if there is one, and stores it.

        It gives each its `sequence`. A deletion that is no removal also deletes the decision.
        """
        self.claim_layout()
        self._link_permalinks(outcomes := list(outcomes))
        results: dict[int, Written] = {}
        given = list(outcomes)
        decisions = dict.fromkeys(range(len(outcomes)), b"")
        now = datetime.now(UTC)
        expired = sortable_time(now - timedelta(seconds=self.settings.ttl_seconds))
        while decisions:
            pending, decisions = decisions, {}
            for index, decision in pending.items():
                if isinstance(outcome := given[index], Verdict):
                    outcomes[index] = with_decision(
                        outcome, Decision.parse(decision) if decision else None
                    )
            calls = [
                self._write_call(outcomes[i], d, now, expired, mode) for i, d in pending.items()
            ]
            for index, call, answer in zip(pending, calls, self._run_script(calls), strict=True):
                match answer:
                    case [b"decision", decision]:
                        decisions[index] = decision
                    case [b"author", deleted_at]:
                        marker = DeletionMarker.after(given[index].id, int(deleted_at))
                        outcomes[index] = given[index] = marker
                        decisions[index] = call.decision
                    case [b"stored", sequence, *before]:
                        results[index] = _as_stored(outcomes[index], call.text, sequence, before)
                    case _:
                        results[index] = Written(outcomes[index], None)
        return [results[index] for index in range(len(outcomes))]

    def write_durably(self, commands: Iterable[Sequence[object]], keys: Iterable[str]) -> list[Any]:
        """Runs commands that write these keys, and waits for a replica if there is one."""
        with self.connected() as client:
            pipeline = client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            return self._replication.execute(client, pipeline, keys)

    def note_deleted_author(self, author: str, timestamp_ms: int) -> None:
        """From now on, `write` stores a deletion marker for any earlier post of this author."""
        self.claim_layout()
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

    def claim_layout(self) -> None:
        """Call this before naming a key that is to be written."""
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
        self, outcome: Outcome, decision: bytes, now: datetime, expired: str, mode: Mode
    ) -> _Call:
        ttl = left = self.settings.ttl_seconds
        if isinstance(outcome, Verdict):
            left -= (mode != "new") * max(0, int((now - outcome.decided_at).total_seconds()))
        return _Call(
            verdict_key=self.keys.verdict(outcome.id),
            decision_key=self.keys.decision(outcome.id),
            text=outcome.to_json(),
            decision=decision,
            seconds_left=max(left, 1),
            shard=self.keys.shard(outcome.id),
            expired=expired,
            index_seconds=ttl,
            mode=mode,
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


def _as_stored(outcome: Outcome, text: bytes, sequence: int, before: list[bytes]) -> Written:
    if sequence != outcome.sequence:
        outcome = outcome.model_copy(update={"sequence": sequence})
        text = outcome.to_json()
    return Written(
        outcome, text, Accusation(*(part.decode() for part in before)) if before else None
    )
