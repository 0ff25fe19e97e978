"""The main path, through the real commands and real servers."""

import json
import signal
from urllib.request import urlopen

import pytest
from redis import Redis

from feedsift.records.labels import SIX_WAY
from feedsift.stack.processes import LOOPBACK, free_ports
from tests.support import tiny
from tests.support.rig import eventually, json_lines, metric, wait_for_log


@pytest.mark.parametrize("engine", ["http", "grpc", "local"])
def test_both_sinks_hold_the_verdicts_that_classify_gives(rig, triton, redis, tmp_path, engine):
    posts = [rig.post(f"p{n}", n % 3, f"image/{n // 3 % 2}?n={n}") for n in range(60)]
    file = tmp_path / "posts.jsonl"
    file.write_text("".join(json.dumps(post) + "\n" for post in posts))
    assert rig.run("produce", file).returncode == 0
    grpc = {"triton": f"grpc://{LOOPBACK}:{triton.ports.grpc}"}
    rig.worker(**{"http": {}, "grpc": grpc, "local": {"engine": "local"}}[engine])
    rig.wait_for_commits(60)

    published = {verdict["id"]: verdict for verdict in rig.published()}
    classified = json_lines(rig.run("classify", file).stdout)
    assert [verdict["id"] for verdict in classified] == [post["id"] for post in posts]
    for n, expected in enumerate(classified):
        verdict = rig.cached(expected["id"])
        assert verdict == published[expected["id"]]
        assert verdict["scores"] == pytest.approx(expected["scores"], abs=1e-4)
        assert sum(verdict["scores"].values()) == pytest.approx(1, abs=1e-5)
        for field in ("action", "label", "image", "model", "post"):
            assert verdict[field] == expected[field]
        top = max(verdict["scores"], key=verdict["scores"].get)
        assert top == SIX_WAY[tiny.label_of(n % 3, n // 3 % 2)]
    ttl = Redis.from_url(redis.url).ttl(rig.store.keys.verdict("p0"))
    assert 6 * 86_400 < ttl <= 7 * 86_400
    if engine != "local":
        (stats,) = json.load(urlopen(f"{triton.url}/v2/models/tiny_title/stats"))["model_stats"]
        assert max(batch["batch_size"] for batch in stats["batch_stats"]) > 1


def test_a_slow_image_delays_one_post_and_holds_back_the_commit(make_rig, host):
    rig = make_rig(partitions=1)
    rig.send(rig.post("before"), rig.post("slow", image="held/0"), rig.post("after"))
    rig.worker(image_deadline_seconds=60)
    rig.verdict("after")
    rig.wait_for_commits(1)
    assert rig.cached("slow") is None
    host.released.set()
    assert rig.verdict("slow")["image"] == "used"
    rig.wait_for_commits(3)


def test_a_slow_original_undoes_neither_its_edit_nor_its_deletion(rig, host):
    rig.send(rig.post("edited", 0, "held/0"), rig.post("deleted", 0, "held/0"))
    rig.send(rig.post("edited", 1), ("deleted", None))
    rig.worker(image_deadline_seconds=60)
    rig.verdict("edited"), rig.verdict("deleted")
    host.released.set()
    rig.wait_for_commits(4)
    assert rig.cached("edited")["post"]["title"] == "my old dog"
    assert rig.cached("deleted").keys() == {"schema", "id", "revision", "sequence", "deleted"}
    assert {v["id"]: v for v in rig.published()} == {
        i: rig.cached(i) for i in ("edited", "deleted")
    }
    assert rig.run("verdict", "deleted").returncode == 1


def test_bad_records_become_dead_letters_and_spare_their_batch(rig):
    bad = {
        b"{not json": "not valid JSON",
        b'{"id": "x"}': "no `title`",
        b"[" * 5000: "not valid JSON",
        b'{"id": "big", "title": "%s"}' % (b"a" * 600_000): "over the limit",
        json.dumps({"id": "y", "title": f"my old {tiny.POISON}"}).encode(): "the model failed",
    }
    good = [rig.post(f"p{n}") for n in range(20)]
    rig.send(*good[:10], *(("k", value) for value in bad), ("k", b"\xff\xfe"), *good[10:])
    rig.worker()
    rig.wait_for_commits(26)
    assert {verdict["id"] for verdict in rig.published()} == {post["id"] for post in good}
    letters = {
        letter.get("value") or letter["value_base64"]: letter for letter in rig.dead_letters()
    }
    assert letters.pop("//4=")["topic"] == rig.settings.posts_topic
    assert {value.encode() for value in letters} == bad.keys()
    for value, letter in letters.items():
        assert bad[value.encode()] in letter["reason"]


def test_a_bad_image_gives_the_title_only_verdict_and_says_why(rig, host):
    host.bodies["page"] = b"<html>Not here</html>"
    images = {"gone": "status/404", "unavailable": "status/503", "unreadable": "image/page"}
    rig.send(rig.post("none", image=None), *(rig.post(why, image=p) for why, p in images.items()))
    rig.send(rig.post("blocked", image_url="file:///etc/hostname"))
    rig.worker()
    for why in [*images, "blocked", "none"]:
        assert rig.verdict(why)["image"] == why
        assert rig.verdict(why)["scores"] == pytest.approx(rig.verdict("none")["scores"], abs=1e-5)


# The poll that crosses the limit of bytes is in memory already, and is started whole.
@pytest.mark.parametrize(
    ("limit", "most"), [({"max_in_flight": 8}, 8), ({"max_in_flight_bytes": 500}, 128)]
)
def test_work_in_flight_is_bounded_while_polling_goes_on(rig, host, limit, most):
    (port,) = free_ports(1)
    rig.send(*(rig.post(f"p{n}", image=f"held/0?n={n}") for n in range(200)))
    worker = rig.worker(health_port=port, image_deadline_seconds=60, max_parked_posts=0, **limit)
    eventually(lambda: host.active)
    eventually(lambda: metric(port, "feedsift_lag"))
    assert urlopen(f"http://{LOOPBACK}:{port}/readyz").status == 200
    assert 0 < metric(port, "feedsift_in_flight") <= most
    host.released.set()
    rig.wait_for_commits(200)
    assert worker.log.read_text().count('"assigned"') == 1


def test_sigterm_finishes_and_commits_what_is_in_flight(rig, host):
    rig.send(*(rig.post(f"p{n}", image=f"held/0?n={n}") for n in range(10)))
    worker = rig.worker(image_deadline_seconds=60)
    eventually(lambda: host.active == 10)
    worker.process.send_signal(signal.SIGTERM)
    wait_for_log(worker, "draining")
    host.released.set()
    assert worker.process.wait(60) == 0
    assert (rig.committed(), len(rig.published())) == (10, 10)


def test_a_drain_that_runs_out_of_time_leaves_the_post_to_the_next_worker(rig, host):
    rig.send(rig.post("slow", image="held/0"))
    worker = rig.worker(image_deadline_seconds=60, drain_seconds=0.5)
    eventually(lambda: host.active)
    worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait(60) == 0
    assert rig.committed() == 0
    host.released.set()
    rig.worker()
    assert rig.verdict("slow")["image"] == "used"


def test_produce_names_bad_lines_and_sends_the_rest(rig):
    lines = ['{"id": "a", "title": "one"}', "{oops", '{"id": "b"}', '{"id": "a", "deleted": true}']
    done = rig.run("produce", "-", input="\n".join(lines))
    assert done.returncode == 1
    assert "line 2: not valid JSON" in done.stderr
    assert "line 3: the post has no `title`" in done.stderr
    first, second = rig.records("posts")
    assert (first.key, json.loads(first.value)["title"]) == (b"a", "one")
    assert (second.key, second.value) == (b"a", None)


def test_verdict_takes_names_and_permalinks_and_reports_a_miss_as_unknown(rig):
    rig.send(rig.post("abc12"))
    rig.worker()
    expected = rig.verdict("abc12")
    link = "https://www.reddit.com/r/pics/comments/abc12/my_old_cat/"
    done = rig.run("verdict", "abc12", "t3_abc12", link, "nothing")
    assert json_lines(done.stdout) == [expected] * 3
    assert (done.returncode, "nothing: unknown" in done.stderr) == (1, True)
