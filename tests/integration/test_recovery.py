"""Rebuilding the cache, replaying dead letters, rescoring, and exactly-once delivery."""

import json
import signal
import sys

from redis import Redis

from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.worker.dead_letters import FLOOD_LETTERS
from tests.support import tiny
from tests.support.rig import eventually, wait_for_log
from tests.support.tools import needs_apache_kafka

# A worker whose model fails on every title with this word, as a faulty version might.
FAULTY = (
    "from feedsift.text.tokenizing import TitleTokenizer as T; call = T.__call__;"
    f"T.__call__ = lambda self, title: call(self, title.replace('cat', '{tiny.POISON}'));"
    "from feedsift.commands.main import main; main()"
)


def empty_cache(rig):
    client = Redis.from_url(rig.settings.redis)
    client.delete(*client.keys(f"{rig.settings.redis_prefix}:*"))


def test_a_rebuilt_cache_has_the_newest_revisions_even_if_an_older_one_came_last(rig):
    rig.send(rig.post("kept"), rig.post("edited"), rig.post("deleted"))
    rig.worker()
    older = [rig.verdict("edited"), rig.verdict("deleted")]
    rig.send(rig.post("edited", 1), ("deleted", None))
    rig.wait_for_commits(5)
    before = {i: rig.cached(i) for i in ("kept", "edited", "deleted")}
    topic = rig.settings.verdicts_topic
    late = [Message(topic, v["id"].encode(), json.dumps(v).encode()) for v in older]
    Sender(rig.settings).send([*late, Message(topic, b"junk", b"junk")])
    empty_cache(rig)
    done = rig.run("worker", "--rebuild-cache")
    assert (done.returncode, "is not a verdict" in done.stderr) == (0, True)
    assert {i: rig.cached(i) for i in before} == before


def test_a_replay_judges_what_failed_and_undoes_no_later_edit_or_deletion(rig):
    rig.send(rig.post("failed"), rig.post("edited"), rig.post("deleted"))
    faulty = rig.start([sys.executable, "-c", FAULTY, "worker"])
    rig.wait_for_commits(3)
    rig.send(rig.post("edited", 1), ("deleted", None))
    rig.wait_for_commits(5)
    faulty.stop()
    letters = {letter["key"]: letter for letter in rig.dead_letters()}
    assert letters.keys() == {"failed", "edited", "deleted"}

    empty_cache(rig)
    done = rig.run("dead-letters", "replay")
    assert done.stderr.count("edited or deleted since") == 2
    rig.worker()
    assert rig.verdict("failed")["revision"] == letters["failed"]["revision"]
    rig.wait_for_commits(6)
    assert (rig.cached("edited"), rig.cached("deleted")) == (None, None)
    assert rig.dead_letters() == []
    assert len(rig.run("dead-letters", "list", "--all").stdout.splitlines()) == 3


def test_a_flood_of_dead_letters_raises_one_alarm(rig):
    rig.send(*[("k", b"junk")] * (3 * FLOOD_LETTERS))
    worker = rig.worker()
    rig.wait_for_commits(3 * FLOOD_LETTERS)
    assert worker.log.read_text().count("flood of dead letters") == 1
    assert len(rig.records("dead")) == 3 * FLOOD_LETTERS


def test_rescore_retries_unavailable_images_and_older_models(rig, host, workshop, checkpoint):
    rig.send(
        rig.post("retry", image="busy/0"), rig.post("fine"), rig.post("unreadable", image="gzip/9")
    )
    worker = rig.worker(image_attempts=1)
    rig.wait_for_commits(3)
    first = rig.cached("retry")
    assert first["image"] == "unavailable"
    assert "Sent 1 posts" in rig.run("rescore").stderr
    rig.wait_for_commits(4)
    assert (rig.cached("retry")["image"], rig.cached("retry")["revision"]) == (
        "used",
        first["revision"],
    )
    worker.stop()

    workshop.export(checkpoint, "newer")
    assert "Sent 3 posts" in rig.run("rescore", model="newer", engine="local").stderr
    rig.worker(model="newer", engine="local")
    rig.wait_for_commits(7)
    assert all(
        rig.cached(i)["model"].startswith("newer-v1") for i in ("retry", "fine", "unreadable")
    )


def test_a_transaction_holds_only_contiguous_finished_records(make_rig, host):
    rig = make_rig(partitions=1)
    rig.send(
        rig.post("before"), rig.post("slow", image="held/0"), ("k", b"junk"), rig.post("after")
    )
    rig.worker("--exactly-once", image_deadline_seconds=60)
    rig.verdict("after")
    rig.wait_for_commits(1)
    assert ([verdict["id"] for verdict in rig.published()], rig.records("dead")) == (["before"], [])
    host.released.set()
    rig.wait_for_commits(4)
    assert [verdict["id"] for verdict in rig.published()] == ["before", "slow", "after"]
    assert len(rig.records("dead")) == 1


def test_exactly_once_shows_no_duplicate_after_failed_transactions_and_a_handover(rig, host):
    fail_twice = (
        "import kafka; from kafka.errors import KafkaTimeoutError; P = kafka.KafkaProducer;"
        "commit, calls = P.commit_transaction, iter(range(10**6))\n"
        "def flaky(self):\n"
        "    if next(calls) in (0, 2): raise KafkaTimeoutError('injected')\n"
        "    commit(self)\n"
        "P.commit_transaction = flaky; from feedsift.commands.main import main; main()"
    )
    posts = [rig.post(f"p{n}", image="held/0" if n == 150 else "image/0") for n in range(300)]
    rig.send(*posts)
    command = [sys.executable, "-c", fail_twice, "worker", "--exactly-once"]
    first = rig.start(command, image_deadline_seconds=60, drain_seconds=0, max_in_flight=16)
    wait_for_log(first, "injected", times=2)
    eventually(lambda: sum(map(bool, rig.store.read([post["id"] for post in posts]))) == 299)
    first.stop()
    host.released.set()
    rig.worker("--exactly-once")
    rig.wait_for_commits(300)
    assert sorted(v["id"] for v in rig.published()) == sorted(post["id"] for post in posts)


@needs_apache_kafka
def test_exactly_once_shows_no_duplicate_after_sigkill(rig):
    posts = [rig.post(f"p{n}", image=f"image/0?delay=0.1&n={n}") for n in range(3000)]
    rig.send(*posts)
    for _ in range(3):
        done, worker = rig.committed(), rig.worker("--exactly-once", max_in_flight=16)
        eventually(lambda done=done: rig.committed() > done)
        worker.stop(signal.SIGKILL)
    rig.worker("--exactly-once")
    rig.wait_for_commits(3000)
    assert sorted(v["id"] for v in rig.published()) == sorted(post["id"] for post in posts)
