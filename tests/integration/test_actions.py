"""Rules in a running worker, and `act` against targets that fail."""

import json
import random
import re
import signal
import time
from collections import defaultdict
from contextlib import closing

import pytest
import requests

from feedsift.actions.outbox import Outbox
from feedsift.actions.routing import Router
from feedsift.actions.targets import configured_targets
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.records.verdict import DeletionMarker, with_rule
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, feedsift_command, free_ports
from tests.support import servers
from tests.support.rig import Rig, eventually, json_lines, metric, wait_for_log
from tests.support.targets import PASSWORD, SECRET, Targets
from tests.support.verdicts import verdict_of

RULE = '[[rules]]\nname = "{}"\nwhen = \'{}\'\naction = "{}"\n'


@pytest.fixture
def targets():
    with Targets() as running:
        yield running


def hook(targets, name, **more):
    url = f"{targets.url}/hooks/{name}?key=in-the-address"
    return {"kind": "webhook", "url": url, "secret": SECRET, "timeout_seconds": 1, **more}


def act(rig, *flags, **changes):
    wait_for_log(service := rig.start(feedsift_command("act", *flags), **changes), '"ready"')
    return service


def publish(rig, *outcomes):
    topic = rig.settings.verdicts_topic
    with closing(Sender(rig.settings)) as sender:
        sender.send([Message(topic, one.id.encode(), one.to_json()) for one in outcomes])


def flagged(post_id, offset=0, **post):
    return with_rule(verdict_of(post_id, offset=offset, **post), "a rule", "flag", None)


def told(targets, name):
    return [(body["data"]["id"], body["type"]) for _, body in targets.accepted[name]]


def test_a_worker_takes_changed_rules_and_a_webhook_hears_of_flags(rig, targets, tmp_path):
    (config := tmp_path / "feedsift.toml").write_text(RULE.format("spam", "post.body", "flag"))
    assert "bad rule `spam`" in rig.run("worker", config=config).stderr
    config.write_text(RULE.format("spam", 'post.domain == "spam.test"', "flag"))
    (port,) = free_ports(1)
    worker, url = rig.worker(config=config, health_port=port), rig.console()
    service = act(rig, targets={"site": hook(targets, "site")})
    rig.send(rig.post("spam", link="https://spam.test/a"), rig.post("model", 1, author="desk"))
    assert (rig.verdict("spam")["rule"], rig.verdict("model")["action"]) == ("spam", "flag")
    eventually(lambda: told(targets, "site") == [("spam", "verdict.matched")])
    requests.put(f"{url}/api/reviews/spam", json={"decision": "dismiss"})
    requests.put(f"{url}/api/reviews/model", json={"decision": "confirm"})
    later = {("spam", "verdict.retracted"), ("model", "verdict.matched")}
    eventually(lambda: set(told(targets, "site")[1:]) == later)
    requests.delete(f"{url}/api/reviews/model")
    eventually(lambda: told(targets, "site")[-1] == ("model", "verdict.retracted"))

    (trial := tmp_path / "new.toml").write_text(
        RULE.format("staff", 'post.author == "desk"', "allow")
    )
    changes = json_lines(rig.run("rules", "test", trial).stdout)
    assert [(row["id"], row["before"], row["after"]) for row in changes] == [
        ("model", "flag", "allow")
    ]
    (posts := tmp_path / "posts.jsonl").write_text(json.dumps(rig.post("p", 1, author="desk")))
    assert "staff: decides 1, changes 1" in rig.run("rules", "test", posts, config=trial).stderr

    config.write_text("[[rules")
    wait_for_log(worker, "the earlier ones hold")
    config.write_text(RULE.format("odd", 'post.images[3] == ""', "flag") + trial.read_text())
    wait_for_log(worker, "took the changed rules")
    rig.send(rig.post("later", 1, author="desk"))
    assert (rig.verdict("later")["rule"], rig.verdict("later")["action"]) == ("staff", "allow")
    assert metric(port, "feedsift_rule_failures_total") == 1
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait(30) == 0


def test_lemmy_and_ozone_get_their_own_posts_once(rig, targets):
    account = {"url": targets.url, "username": "bot", "password": PASSWORD}
    ozone = account | {"kind": "ozone", "service": "did:plc:labeler"}
    lemmy, uri = f"lemmy:{LOOPBACK}:{targets.port}", "at://did:plc:a/app.bsky.feed.post/1"
    bluesky, limited = "bsky:did:plc:a:1", iter([True])
    targets.faults["lemmy"] = lambda: next(limited, False)
    publish(rig, flagged(f"{lemmy}:1"))
    options = {"lemmy": account | {"kind": "lemmy"}, "labels": ozone | {"label": "misleading"}}
    options["reports"] = ozone
    assert "no target is configured" in rig.run("act").stderr
    rehearsal, service = act(rig, "--dry-run", targets=options), act(rig, targets=options)

    title = "<b>[a link](https://x.test)</b>"
    publish(rig, flagged(f"{lemmy}:2", title=title), flagged("lemmy:other.test:3"))
    publish(rig, verdict_of(f"{lemmy}:4", "flag"))
    eventually(
        lambda: targets.reports == {2: "feedsift: misleading, according to the rule a rule."}
    )
    assert targets.logins == 1
    # The stand-in keeps one token for all, so each login ends the others'.
    publish(rig, flagged(bluesky, cid="bafy"))
    eventually(lambda: targets.labels == {uri: {"misleading"}} and uri in targets.reports)
    publish(rig, DeletionMarker(id=bluesky, revision=(2, 0), deleted=True))
    publish(
        rig, verdict_of(f"{lemmy}:2", offset=1), flagged(f"{lemmy}:2", 2), flagged(f"{lemmy}:5")
    )
    eventually(lambda: targets.labels == {uri: set()} and 5 in targets.reports)
    assert targets.reports.keys() == {2, 5, uri}
    assert rig.run("act", "failed", targets=options).stdout == ""
    wait_for_log(rehearsal, '"negateLabelVals": ["misleading"]')
    assert PASSWORD not in service.log.read_text() + rehearsal.log.read_text()


def test_a_target_that_refuses_or_is_gone_delays_no_other_and_is_sent_to_again(rig, targets):
    options = {name: hook(targets, name, at_once=1) for name in ("gone", "picky", "slow", "well")}
    for name, fault in (("gone", 410), ("picky", 422), ("slow", "slow")):
        targets.faults[name] = lambda fault=fault: fault
    service = act(rig, targets=options)
    publish(rig, *(flagged(f"p{n}") for n in range(10)))
    eventually(lambda: len(targets.accepted["well"]) == len(targets.seen["picky"]) == 10)
    assert len(dict(targets.seen["slow"])) < 10
    failed = json_lines(rig.run("act", "failed", targets=options).stdout)
    assert [row["reason"] for row in failed] == ["it answered 410"] + ["it answered 422"] * 10
    assert len(targets.seen["gone"]) == 1

    targets.faults.clear()
    assert "11 deliveries" in rig.run("act", "retry", targets=options).stderr
    eventually(lambda: all(len(dict(targets.accepted[name])) == 10 for name in options))
    assert all(len(dict(targets.seen[name])) == 10 for name in options)
    assert not any(secret in service.log.read_text() for secret in (SECRET, "in-the-address"))


def test_an_erased_posts_words_leave_the_events_of_a_removed_target(kafka, redis, host, tmp_path):
    with Rig(tmp_path, host, kafka=kafka, redis=redis.url) as rig, Targets() as targets:
        account = {"kind": "lemmy", "url": targets.url, "username": "bot", "password": PASSWORD}
        options = {"site": hook(targets, "site"), "lemmy": account}
        names = ("erased", "theirs", "deleted", "kept")
        ids = {name: f"lemmy:{LOOPBACK}:{targets.port}:{n}" for n, name in enumerate(names)}

        def route(options, *outcomes):
            router = Router(rig.store, configured_targets(Settings(targets=options)), dry_run=False)
            router.register()
            router.route([(outcome, time.time()) for outcome in outcomes])

        route(options, *(flagged(ids[n], title=f"words-of-{n}", author=n) for n in names))
        route({"other": hook(targets, "other")}, DeletionMarker.after(ids["deleted"], 1))
        rig.run("erase", ids["erased"], "--author", "theirs").check_returncode()
        with rig.store.connected() as client:
            stored = b"".join(
                filter(None, client.mget(client.keys(f"{rig.settings.redis_prefix}:*")))
            )
        assert set(re.findall(rb"words-of-(\w+)", stored)) == {b"kept"}

        act(rig, targets=options)
        expected = {(ids[name], "verdict.retracted") for name in names[:3]}
        eventually(
            lambda: {*told(targets, "site")} == expected | {(ids["kept"], "verdict.matched")}
        )
        eventually(lambda: Outbox(rig.store, "lemmy").counts() == (0, 0))
        assert targets.reports.keys() == {3}


def test_no_fault_loses_or_reorders_an_action(make_rig, targets, tmp_path):
    chance, options = random.Random(1), {"site": hook(targets, "site")}
    targets.faults["site"] = lambda: chance.choices([None, 500, 429, "slow"], [90, 5, 1, 4])[0]
    histories = {f"p{n}": chance.choices("ffad", k=chance.randint(1, 4)) for n in range(150)}
    records = []
    for post_id, states in histories.items():
        for offset, state in enumerate(states):
            marker = DeletionMarker(id=post_id, revision=(1, offset), deleted=True)
            one = {"f": flagged(post_id, offset), "a": verdict_of(post_id, offset=offset)}
            # Each may come twice, and up to two places early or late.
            for _ in range(chance.choice([1, 1, 2])):
                records.append((offset + chance.uniform(0, 2), one.get(state, marker)))
    outcomes = [outcome for _, outcome in sorted(records, key=lambda pair: pair[0])]

    with servers.evicting_broker(tmp_path) as (address, _):
        rig = make_rig(kafka=address, session_seconds=3)
        fleet = [act(rig, targets=options), act(rig, targets=options)]
        for part in range(4):
            some = outcomes[part * len(outcomes) // 4 : (part + 1) * len(outcomes) // 4]
            rig.store.write(some)
            publish(rig, *some)
            time.sleep(chance.uniform(0.3, 1))
            if part == 1:
                targets.go_down()
            if part < 3:
                fleet.pop(0).stop(signal.SIGKILL)
                fleet.append(act(rig, targets=options))
            if part == 1:
                targets.come_back()

        def held():
            return {
                i for i, kind in dict(told(targets, "site")).items() if kind == "verdict.matched"
            }

        expected = {post_id for post_id, states in histories.items() if states[-1] == "f"}
        eventually(lambda: held() == expected, what="the target's agreement with the verdicts")

    keys, orders = defaultdict(set), defaultdict(list)
    for key, body in targets.seen["site"]:
        post_id, revision = body["data"]["id"], tuple(body["data"]["revision"])
        keys[post_id, revision].add(key)
        orders[post_id].append(revision)
    assert len(targets.seen["site"]) > len(keys) >= len(expected)
    assert all(len(repeated) == 1 for repeated in keys.values())
    assert all(revisions == sorted(revisions) for revisions in orders.values())
