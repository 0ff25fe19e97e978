"""Allowed posts live for a day, and no older revision comes back after that."""

import itertools
import uuid
from datetime import UTC, datetime

import pytest
from redis import Redis

from feedsift import Client
from feedsift.actions.routing import Router, outbox_of
from feedsift.actions.targets import configured_targets
from feedsift.cache import keys
from feedsift.cache.store import VerdictStore
from feedsift.console.reviews import decide
from feedsift.records.decision import Step
from feedsift.records.match import DECISIONS, Match
from feedsift.records.verdict import DeletionMarker, with_matches
from feedsift.settings import Settings
from tests.support.rig import eventually
from tests.support.targets import SECRET
from tests.support.verdicts import verdict_of

DAY = 86_400
LINK = "https://example.org/post/1"


@pytest.fixture
def store(redis):
    return VerdictStore(Settings(redis=redis.url, redis_prefix=uuid.uuid4().hex))


@pytest.fixture
def client(store):
    return Client(settings=store.settings)


@pytest.fixture
def raw(redis):
    return Redis.from_url(redis.url)


@pytest.fixture
def days_left(store, raw):
    """Of the verdict of `p`, and of its permalink."""
    names = store.keys.verdict("p"), store.keys.permalink(LINK)
    return lambda: {round(raw.ttl(name) / DAY) for name in names}


def with_settings(store, **changes):
    return VerdictStore(store.settings.model_copy(update=changes))


def everything(store, raw):
    return raw.keys(f"{store.settings.redis_prefix}:*")


def ids(page):
    return [verdict.id for verdict in page.verdicts]


def test_an_edit_moves_a_post_between_the_lifetimes(store, client, raw, days_left):
    post = {"permalink": LINK, "subreddit": "Pics", "author": 'a "name"\n', "title": "é\0"}
    for offset, (action, days) in enumerate([("allow", 1), ("flag", 7), ("allow", 1)], 1):
        verdict = verdict_of("p", action, offset=offset, **post)
        (written,) = store.write([verdict])
        # One that loses changes no lifetime.
        store.write([verdict_of("p", other, **post) for other in ("flag", "allow")])
        assert (days_left(), store.read(["p"])) == ({days}, [written.text])
        assert client.get(LINK) == verdict
        for filters in ({}, {"subreddit": "pics"}, {"author": post["author"]}, {"action": action}):
            assert client.list(**filters).verdicts == [verdict]
        assert ids(client.queue()) == ["p"] * (action == "flag")
    store.write([DeletionMarker(id="p", revision=(2, 0), deleted=True)])
    assert {*everything(store, raw)} == {
        name.encode() for name in (store.keys.verdict("p"), store.keys.permalink(LINK))
    }


def test_a_decision_or_its_undo_keeps_an_allowed_post_for_the_whole_time(store, client, days_left):
    store.write([verdict_of("p", permalink=LINK)])
    for decision, label in (("dismiss", "true"), ("undo", "no_signal")):
        step = Step(decision=decision, label="", by="ann", at=datetime.now(UTC))
        decide(store, "p", step, None, None)
        assert (days_left(), client.get("p").label, ids(client.list())) == ({7}, label, ["p"])


def test_a_copy_of_a_dismissed_post_is_kept_for_the_whole_time(store, days_left):
    copy = Match(bank=DECISIONS, entry="first", kind="copy", score=1, rating="true")
    store.write([with_matches(verdict_of("p", "flag", permalink=LINK), (copy,))])
    assert days_left() == {7}


def test_an_expired_verdict_still_refuses_an_older_one(store, client, raw):
    store = with_settings(store, allowed_ttl_seconds=1)
    newer = verdict_of("p", offset=5, subreddit="pics", author="ann", permalink=LINK)
    store.write([newer, newer])
    eventually(lambda: everything(store, raw) == [store.keys.revision("p")[0].encode()])
    for mode, action in itertools.product(["new", "change", "restore"], ["allow", "flag"]):
        assert store.write([verdict_of("p", action, offset=4)], mode)[0].text is None
    assert client.get("p") is None
    # The same record may be judged again, and the topic's readers must see that as later.
    assert store.write([verdict_of("p", "flag", offset=5)])[0].outcome.sequence == 2
    assert ids(client.queue()) == ["p"]


def test_a_rebuild_in_any_order_brings_back_nothing_that_was_overtaken(store, client):
    histories = {
        "edited": lambda i: [verdict_of(i, "flag", age=3 * DAY), allowed(i, offset=1)],
        "rescored": lambda i: [
            verdict_of(i, "flag", age=3 * DAY),
            allowed(i).model_copy(update={"sequence": 1}),
        ],
        "redelivered": lambda i: [verdict_of(i, "flag", age=3 * DAY), allowed(i)],
        "late": lambda i: [verdict_of(i), verdict_of(i, "flag"), allowed(i, offset=1)],
        "deleted": lambda i: [verdict_of(i), DeletionMarker.after(i, 1), allowed(i, offset=1)],
        "kept": lambda i: [allowed(i), verdict_of(i, "flag", age=DAY, offset=1)],
    }

    def allowed(post_id, **fields):
        return verdict_of(post_id, age=2 * DAY, **fields)

    for name, history in histories.items():
        for number, order in enumerate(itertools.permutations(range(len(history(name))))):
            outcomes = history(f"{name}{number}")
            store.write([outcomes[index] for index in order], "restore")
    assert sorted(ids(client.list())) == sorted(ids(client.queue())) == ["kept0", "kept1"]
    assert client.get_many(f"{name}0" for name in histories).count(None) == len(histories) - 1


def test_verdicts_stored_as_json_open_as_they_are_and_a_rebuild_shortens_them(
    store, client, raw, days_left
):
    verdicts = [
        verdict_of("p", author="ann", permalink=LINK),
        verdict_of("old", author="ann", age=2 * DAY),
    ]
    with_settings(store, allowed_ttl_seconds=7 * DAY).write(verdicts, "restore")
    assert (raw.get(store.keys.verdict("p")), days_left()) == (verdicts[0].to_json(), {7})
    assert client.list(author="ann").verdicts == verdicts
    store.write(verdicts, "restore")
    assert (client.list(author="ann").verdicts, days_left()) == (verdicts[:1], {1})
    assert not any(b":time" in key for key in everything(store, raw))


def test_posts_that_share_a_bucket_stay_apart_and_what_has_expired_goes(
    store, client, raw, monkeypatch
):
    monkeypatch.setattr(keys, "BUCKETS", 1)
    old = [verdict_of(f"old{n}", age=6 * DAY, author="ann") for n in range(20)]
    store.write(old)
    new = [verdict_of(f"new{n}", author="ann" if n < 3 else "bob") for n in range(800)]
    with_settings(store, ttl_seconds=5 * DAY).write(new)
    assert sorted(ids(client.list(author="ann"))) == ["new0", "new1", "new2"]
    assert not any(store.remembered_revision(verdict.id) for verdict in old)
    assert all(store.remembered_revision(verdict.id) for verdict in new)


def test_no_target_hears_of_a_flag_that_an_expired_edit_took_back(store):
    hook = {"kind": "webhook", "url": "http://127.0.0.1/", "secret": SECRET, "when": "true"}
    (target,) = configured_targets(Settings(targets={"site": hook}))
    store.write([verdict_of("edited", offset=1, age=2 * DAY)], "restore")
    arrivals = [(verdict_of(post_id, "flag"), 0) for post_id in ("edited", "other")]
    Router(store, [target], dry_run=False).route(arrivals)
    assert [*map(bool, outbox_of(store, target).read(["edited", "other"]))] == [False, True]
