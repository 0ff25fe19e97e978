"""Reading the cache: `Client`, `AsyncClient` and `feedsift verdict`."""

import asyncio
import csv
import io
import itertools
import random
import threading
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from feedsift import AsyncClient, Client, FeedsiftError
from feedsift.cache import listing
from feedsift.cache.activity import announce
from feedsift.cache.listing import queue_length
from feedsift.cache.store import VerdictStore
from feedsift.console.queue_search import QueueSearch
from feedsift.records.verdict import DeletionMarker
from feedsift.settings import Settings
from tests.support.rig import as_env, eventually, json_lines, run
from tests.support.verdicts import verdict_of


@pytest.fixture
def store(redis):
    return VerdictStore(Settings(redis=redis.url, redis_prefix=uuid.uuid4().hex))


@pytest.fixture
def client(store):
    return Client(settings=store.settings)


def every_page(fetch, **options):
    ids, after = [], None
    while True:
        page = fetch(after=after, **options)
        ids += [verdict.id for verdict in page.verdicts]
        if not (after := page.next):
            return ids


@pytest.mark.parametrize("seed", range(3))
def test_listings_agree_with_the_newest_revisions_in_any_order_of_writes(store, client, seed):
    chance, writes = random.Random(seed), []
    for offset in range(500):
        post_id = f"p{chance.randrange(150)}"
        action = chance.choice(["allow", "review", "flag"])
        label = chance.choice(
            ["no_signal", "unsure"] if action == "allow" else ["satire", "imposter"]
        )
        details = {
            "subreddit": chance.choice([None, "Pics", "a b"]),
            "risk": chance.choice([0.2, 0.7, 1e-7]),
        }
        verdict = verdict_of(
            post_id, action, label=label, offset=offset, age=chance.random() * 99, **details
        )
        deletion = DeletionMarker(id=post_id, revision=(1, offset), deleted=True)
        writes.append(deletion if chance.random() < 0.1 else verdict)
    live = [v for v in {w.id: w for w in writes}.values() if not isinstance(v, DeletionMarker)]
    store.write(chance.sample(writes, len(writes)))

    moment = datetime.now(UTC) - timedelta(seconds=50)
    choices = (
        [None, "flag", "allow"],
        [None, "satire", "no_signal"],
        [None, "r/pics"],
        [None, moment],
    )
    for action, label, subreddit, since in itertools.product(*choices):
        wanted = [
            v
            for v in live
            if action in (None, v.action) and label in (None, v.label)
            if (not subreddit or v.post.subreddit == "Pics")
            and (not since or v.decided_at >= since)
        ]
        filters = {
            "action": action,
            "label": label,
            "subreddit": subreddit,
            "since": since,
            "limit": 7,
        }
        by_time = sorted(wanted, key=lambda v: v.decided_at, reverse=True)
        assert every_page(client.list, **filters) == [v.id for v in by_time]
        by_risk = sorted(wanted, key=lambda v: (v.risk, v.id), reverse=True)
        assert every_page(client.queue, **filters) == [v.id for v in by_risk if v.action != "allow"]
    assert len(every_page(client.list, until=moment)) == sum(v.decided_at < moment for v in live)
    assert store.run(queue_length(store.keys)) == sum(v.action != "allow" for v in live)


def test_indexes_expire_with_their_verdicts(store, client, redis):
    raw, ttl = Redis.from_url(redis.url), store.settings.ttl_seconds
    old = [verdict_of(f"old{n}", "flag", age=ttl - 1, subreddit="pics") for n in range(40)]
    store.write(old, "restore")
    eventually(lambda: not any(client.get_many(v.id for v in old)))
    assert client.queue().verdicts == client.list().verdicts == []
    store.write([verdict_of(f"new{n}", "flag", subreddit="pics") for n in range(300)])
    keys = raw.keys(f"{store.settings.redis_prefix}:*")
    assert all(0 < raw.ttl(key) <= ttl for key in keys)
    members = [m for key in keys if raw.type(key) == b"zset" for m in raw.zrange(key, 0, -1)]
    assert members and not any(b"old" in member for member in members)


def test_an_authors_posts_are_found_at_the_end_of_a_long_queue(store, client, monkeypatch):
    monkeypatch.setattr(listing, "_MAX_EXAMINED", 10)
    theirs = [verdict_of(f"a{n}", "flag", risk=0.4 - n / 100, author="ann") for n in range(5)]
    store.write([*theirs, verdict_of("allowed", author="ann")])
    store.write([verdict_of(f"p{n}", "flag") for n in range(100)])
    assert client.queue(author="ann", limit=2).verdicts == theirs[:2]
    assert every_page(client.queue, author="ann", limit=2) == [verdict.id for verdict in theirs]


def test_the_search_for_copies_follows_the_queue(store):
    title, search = "a shark swims along the flooded motorway", QueueSearch(store)
    store.write([verdict_of(name, "flag", title=title) for name in ("stays", "edited", "allowed")])
    store.write([verdict_of("other", "flag")])
    assert {verdict.id for verdict in search.alike([title])} == {"stays", "edited", "allowed"}
    store.write(
        [
            verdict_of("edited", "flag", offset=1, risk=0.6),
            verdict_of("allowed", offset=1, title=title),
            verdict_of("other", "flag", offset=1, risk=0.6, title=f"{title} now"),
        ]
    )
    assert {verdict.id for verdict in search.alike([title])} == {"stays", "other"}


def test_a_bad_filter_or_cursor_is_named(client):
    for options, cause in (
        ({"label": "fake"}, "one of"),
        ({"after": "!"}, "earlier page"),
        ({"limit": 0}, "from 1"),
    ):
        with pytest.raises(FeedsiftError, match=cause):
            client.list(**options)


def test_wait_and_follow(store, client):
    assert client.wait("late", 0.05) is None
    announce(store, store.write([verdict_of("before", "flag")]), counted=True)
    flagged = client.follow(action="flag")
    verdicts = [verdict_of("plain"), verdict_of("late", "flag")]
    threading.Timer(0.2, lambda: announce(store, store.write(verdicts), counted=True)).start()
    assert client.wait("late", 30) == next(flagged) == verdicts[1]


def test_the_async_client_gives_the_same(store):
    async def check():
        async with AsyncClient(settings=store.settings) as client:
            following, waiting = await client.follow(), asyncio.create_task(client.wait("a", 30))
            announce(store, store.write([verdict := verdict_of("a", "flag")]), counted=True)
            assert await waiting == await anext(following) == await client.get("t3_a") == verdict
            assert await client.get_many(["b", "a"]) == [None, verdict]
            assert (await client.list()).verdicts == (await client.queue()).verdicts == [verdict]

    asyncio.run(check())


def test_the_command_lists_and_no_title_becomes_a_formula_or_an_escape(store):
    titles = ["=1+1", " @SUM(A1)", "-2", "a;=1", "[red]x\x1b[2J", "plain, 5-3"]
    store.write([verdict_of(f"p{n}", "flag", age=n, title=title) for n, title in enumerate(titles)])
    env = as_env(store.settings.model_dump(include={"redis", "redis_prefix"}))
    listed = json_lines(
        run("verdict", "--action", "flag", "--since", "1h", "--limit", 2, env=env).stdout
    )
    assert [verdict["id"] for verdict in listed] == ["p0", "p1"]
    rows = csv.DictReader(io.StringIO(run("verdict", "--format", "csv", env=env).stdout))
    assert [row["title"] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2", "a;'=1", *titles[4:]]
    table = run("verdict", "p4", "none", "--format", "table", env=env).stdout
    assert "[red]x" in table and "\x1b" not in table and "unknown" in table


def test_a_page_is_whole_when_one_shard_holds_all_of_it(store, client):
    ids = [i for i in map(str, range(1000)) if store.keys.shard(i) == store.keys.shards[0]]
    store.write([verdict_of(post_id, age=age) for age, post_id in enumerate(ids)])
    assert [verdict.id for verdict in client.list(limit=40).verdicts] == ids[:40]


def test_idle_followers_do_not_hold_up_the_async_client(store):
    """More of them than a thread pool has threads, or than redis-py allows by default."""

    async def check():
        async with AsyncClient(settings=store.settings) as client:
            threads = threading.active_count()
            followers = [asyncio.ensure_future(anext(await client.follow())) for _ in range(200)]
            assert await client.get("a") is None
            announce(store, store.write([verdict := verdict_of("a", "flag")]), counted=True)
            assert await asyncio.gather(*followers) == [verdict] * 200
            assert threading.active_count() <= threads + 1

    asyncio.run(asyncio.wait_for(check(), 60))


def test_one_async_client_serves_one_event_loop_after_another(store):
    store.write([verdict := verdict_of("a")])
    client = AsyncClient(settings=store.settings)
    assert [asyncio.run(client.get("a")) for _ in range(2)] == [verdict] * 2
