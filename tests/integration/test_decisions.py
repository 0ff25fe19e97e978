"""The record of decisions: their order, their history, and what removes them."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import requests

from feedsift.stack import services
from feedsift.stack.processes import LOOPBACK, free_ports
from tests.support.rig import eventually, json_lines
from tests.support.servers import listening
from tests.support.verdicts import verdict_of

TEAM = {name: f"the-token-of-the-{name}" for name in ("day", "night")}


def reviewer(url):
    def review(post_id, decision, by="day", **choice):
        method, headers = "PUT", {"Authorization": f"Bearer {TEAM[by]}"}
        if decision == "undo":
            method = "DELETE"
        body = {"decision": decision, **choice}
        return requests.request(method, f"{url}/api/reviews/{post_id}", json=body, headers=headers)

    return review


def test_every_step_is_ordered_and_kept_and_none_overwrites_a_colleague(rig):
    review = reviewer(rig.console(console_moderators=TEAM))
    rig.store.write([verdict_of("p", "flag"), verdict_of("fine")])
    flags = rig.client.follow(action="flag", retractions=True)
    assert review("p", "confirm", note="seen before", request_id="1").status_code == 200
    assert review("p", "confirm", request_id="1").json()["sequence"] == 1
    for refused in (review("p", "dismiss", "night"), review("p", "undo", "night")):
        assert (refused.status_code, "day" in refused.json()["detail"]) == (409, True)
    assert review("p", "dismiss", "night", sequence=1).json()["label"] == "true"
    assert "allow" in (verdict.action for verdict in islice(flags, 2))
    assert review("p", "undo", "night").json()["review"]["by"] == "day"
    assert review("p", "undo").json()["review"] is None
    labels = [(verdict["sequence"], verdict["label"]) for verdict in rig.published()]
    assert [*dict(labels).items()] == [(1, "satire"), (2, "true"), (3, "satire"), (4, "satire")]
    history = json_lines(rig.run("decisions", "--history").stdout)
    assert [(step["by"], step["decision"], step["note"]) for step in history] == [
        ("day", "confirm", "seen before"),
        ("night", "dismiss", None),
        ("night", "undo", None),
        ("day", "undo", None),
    ]

    assert review("fine", "confirm").status_code == 422
    flagged = review("fine", "confirm", label="manipulated").json()
    assert (flagged["action"], flagged["label"]) == ("flag", "manipulated")

    rig.store.write([verdict_of(f"race{n}", "flag") for n in range(10)])
    with ThreadPoolExecutor() as pool:
        for n in range(10):
            answers = pool.map(review, [f"race{n}"] * 2, ("confirm", "dismiss"), TEAM)
            assert sorted(answer.status_code == 409 for answer in answers) == [False, True]


def test_a_decision_made_while_kafka_is_frozen_is_stored_and_sent_later(make_rig, tmp_path):
    (port,) = free_ports(1)
    with listening(services.start_broker(port, tmp_path), port) as broker:
        rig = make_rig(kafka=f"{LOOPBACK}:{port}")
        review = reviewer(rig.console())
        rig.store.write([verdict_of("p", "flag")])
        broker.process.send_signal(signal.SIGSTOP)
        answer = review("p", "dismiss")
        broker.process.send_signal(signal.SIGCONT)
        assert (answer.status_code, answer.json()) == (202, rig.cached("p"))
        eventually(lambda: [verdict["label"] for verdict in rig.published()][-1:] == ["true"])
        assert [row["id"] for row in json_lines(rig.run("decisions").stdout)] == ["p"]


def test_a_removal_keeps_the_decision_and_an_erasure_keeps_nothing(rig):
    review = reviewer(rig.console())
    rig.worker()
    names = ("removed", "deleted", "erased", "theirs")
    rig.send(*(rig.post(name, 1, author=name, body=f"words-of-{name}") for name in names))
    broken = ("erased", "theirs", "other")
    rig.send(*({"id": n, "author": n, "title": [f"words-of-{n}"]} for n in broken))
    rig.wait_for_commits(7)
    for name in names:
        review(name, "confirm").raise_for_status()
    rig.send({"id": "removed", "removed": True}, {"id": "theirs", "removed": True})
    rig.wait_for_commits(9)

    def in_redis():
        with rig.store.connected() as client:
            keys = client.keys(f"{rig.settings.redis_prefix}:*")
            return keys, b"".join(client.get(k) for k in keys if client.type(k) == b"string")

    def exported():
        return sorted(row["id"] for row in json_lines(rig.run("decisions").stdout))

    assert b"words-of-removed" not in in_redis()[1]
    with rig.store.connected() as client:
        client.delete(*(key for key in in_redis()[0] if key.endswith(b":deleted")))
    rig.send(("deleted", None))
    rig.wait_for_commits(10)
    assert exported() == ["erased", "removed", "theirs"]

    done = rig.run("erase", "erased", "--author", "theirs")
    assert "2 dead letters" in done.stderr
    assert f"`{rig.settings.posts_topic}`" in done.stderr
    assert exported() == ["removed"]
    assert b"words-of" not in in_redis()[1]
    assert [json.loads(record.value)["id"] for record in rig.records("dead")] == ["other"]
    assert len(rig.dead_letters()) == 1
