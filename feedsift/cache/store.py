"""Reads verdicts by id, and writes them by compare-and-set, always with a TTL."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

import redis

from feedsift.records.decision import Decision, with_decision
from feedsift.records.links import id_from_reference
from feedsift.records.verdict import DeletionMarker, Outcome, Revision, Verdict
from feedsift.settings import Settings

from .connection import connect_redis, translate_errors
from .keys import Keys
from .layout import LayoutTimer, after_following_layout, claim_layout
from .lifetimes import Lifetimes, is_short_lived
from .packing import pack
from .queries import Query, get_outcomes
from .replication import Replication

_WRITE = Path(__file__).with_name("write.lua").read_text()
_WRITE_DIGEST = hashlib.sha1(_WRITE.encode(), usedforsecurity=False).hexdigest()
_REMEMBERED = "return {cmsgpack.unpack(redis.call('HGET', KEYS[1], ARGV[1]) or '')}"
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
    revisions_key: str
    revisions_field: bytes
    post_id: str
    author: str
    # The JSON, or what `pack` made of it.
    value: bytes
    sequence: int
    decided_second: int
    decision: bytes
    seconds_left: int
    shard: str
    mode: Mode
    ttl: int
    expired: str
    expired_second: int
    allowed_ttl: int
    allowed_expired: str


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
        """The JSON of each post's verdict or deletion marker."""
        return self.run(get_outcomes(map(self.keys.verdict, ids)))

    def write(self, outcomes: Sequence[Outcome], mode: Mode = "new") -> list[Written]:
        """Applies the moderator's decision to each outcome, if there is one, and stores it.

        It gives each its `sequence`. A deletion that is no removal also deletes the decision.
        """
        self.claim_layout()
        results: dict[int, Written] = {}
        # Each outcome that is still to be written, and the decision that Redis is thought to hold.
        pending = {index: (outcome, b"") for index, outcome in enumerate(outcomes)}
        links, lifetimes = {}, Lifetimes(self.settings)
        while pending:
            tried = {i: _decided(*pair) for i, pair in pending.items()}
            texts = {i: outcome.to_json() for i, outcome in tried.items()}
            calls = [self._call(tried[i], texts[i], pending[i][1], lifetimes, mode) for i in tried]
            for index, call, answer in zip(tried, calls, self._run_script(calls), strict=True):
                given, decision = pending.pop(index)
                match answer:
                    case [b"decision", held]:
                        pending[index] = given, held
                    case [b"author", deleted_at]:
                        pending[index] = DeletionMarker.after(given.id, int(deleted_at)), decision
                    case [b"stored", sequence, *before]:
                        results[index] = _as_stored(tried[index], texts[index], sequence, before)
                        if call.seconds_left > 0 and (key := self._permalink_key(given)):
                            links[key] = ("SET", key, given.id, "EX", call.seconds_left)
                    case _:
                        results[index] = Written(tried[index], None)
        if links:
            self.write_durably(links.values(), links)
        return [results[index] for index in range(len(outcomes))]

    def remembered_revision(self, post_id: str) -> Revision | None:
        """That of an allowed post, which is known for longer than its verdict."""
        with self.connected() as client:
            found = client.eval(_REMEMBERED, 1, *self.keys.revision(post_id))
        return Revision(*found[:2]) if found else None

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
                yield [text for text in self.run(get_outcomes(page)) if text]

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

    def _permalink_key(self, outcome: Outcome) -> str | None:
        """Links of Reddit and Bluesky hold their post's id, and need no key."""
        link = isinstance(outcome, Verdict) and outcome.post.permalink
        return self.keys.permalink(link) if link and id_from_reference(link) != outcome.id else None

    def _call(
        self, outcome: Outcome, text: bytes, decision: bytes, lifetimes: Lifetimes, mode: Mode
    ) -> _Call:
        author, decided_at, left = "", lifetimes.now, lifetimes.ttl
        if isinstance(outcome, Verdict):
            author, decided_at = outcome.post.author or "", outcome.decided_at
            age = 0 if mode == "new" else max(0, int((lifetimes.now - decided_at).total_seconds()))
            if is_short_lived(outcome, self.settings) and not decision:
                text, left = pack(outcome, text), lifetimes.allowed_ttl - age
            else:
                left = max(left - age, 1)
        return _Call(
            self.keys.verdict(outcome.id),
            self.keys.decision(outcome.id),
            *self.keys.revision(outcome.id),
            post_id=outcome.id,
            author=author,
            value=text,
            sequence=outcome.sequence,
            decided_second=int(decided_at.timestamp()),
            decision=decision,
            seconds_left=left,
            shard=self.keys.shard(outcome.id),
            mode=mode,
            ttl=lifetimes.ttl,
            expired=lifetimes.expired,
            expired_second=lifetimes.expired_second,
            allowed_ttl=lifetimes.allowed_ttl,
            allowed_expired=lifetimes.allowed_expired,
        )

    def _run_script(self, calls: list[_Call]) -> list[Any]:
        with self.connected() as client:

            def run() -> list[Any]:
                pipeline = client.pipeline(transaction=False)
                for call in calls:
                    pipeline.execute_command("EVALSHA", _WRITE_DIGEST, 3, *call)
                return self._replication.execute(client, pipeline, {call.shard for call in calls})

            try:
                return run()
            except redis.exceptions.NoScriptError:
                # The server is new or has restarted. Repeating a write that succeeded is harmless.
                client.script_load(_WRITE)
                return run()


def _decided(outcome: Outcome, decision: bytes) -> Outcome:
    if not isinstance(outcome, Verdict):
        return outcome
    return with_decision(outcome, Decision.parse(decision) if decision else None)


def _as_stored(outcome: Outcome, text: bytes, sequence: int, before: list[bytes]) -> Written:
    if sequence != outcome.sequence:
        outcome = outcome.model_copy(update={"sequence": sequence})
        text = outcome.to_json()
    return Written(
        outcome, text, Accusation(*(part.decode() for part in before)) if before else None
    )
