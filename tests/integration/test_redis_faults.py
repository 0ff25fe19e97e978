"""Failovers, and a cluster's layout of keys."""

import contextlib
import signal
import uuid

import pytest
from redis import Redis

from feedsift import Client, Unavailable
from feedsift.cache.store import VerdictStore
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK
from tests.support import servers
from tests.support.rig import eventually
from tests.support.verdicts import verdict_of


def test_a_worker_follows_a_failover_behind_one_address(make_rig, tmp_path):
    with servers.ReplicatedRedis(tmp_path) as redis, make_rig(redis=redis.url) as rig:
        rig.worker()
        rig.send(rig.post("before"))
        rig.wait_for_commits(1)
        redis.fail_over()
        rig.send(rig.post("after"))
        rig.wait_for_commits(2)
        assert all(rig.store.read(["before", "after"]))
        assert "waits for a replica" in rig.run("doctor").stdout


def test_a_write_counts_only_once_a_replica_has_it(tmp_path):
    with servers.ReplicatedRedis(tmp_path) as redis:
        store = VerdictStore(Settings(redis=redis.url, connect_seconds=1))
        redis.replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="no replica confirmed"):
            store.write([verdict_of("p")])
        redis.replica.stop(signal.SIGKILL)

        def writes():
            with contextlib.suppress(Unavailable):
                return store.write([verdict_of("p")])

        eventually(writes, what="a write without the replica")


def test_a_new_cluster_cache_is_spread_and_one_with_plain_tags_is_kept(tmp_path):
    with servers.redis_cluster(tmp_path, masters=8) as (url, nodes):
        ids = [f"p{n}" for n in range(200)]
        new = Settings(redis=url, redis_prefix="new")
        # This reader starts before anything is written, and so before the layout is chosen.
        reader = Client(settings=new)
        assert reader.get("p0") is None
        VerdictStore(new).write([verdict_of(post_id) for post_id in ids])
        assert all(reader.get_many(ids))
        assert all(node.keys("new:*:verdict:*") for node in nodes)

        old = Settings(redis=url, redis_prefix="old")
        (earlier := VerdictStore(old)).claim_layout = lambda: None
        earlier.write([verdict_of(post_id, offset=5) for post_id in ids])
        assert sum(bool(node.keys("old:*:verdict:*")) for node in nodes) == 4
        assert VerdictStore(old).write([verdict_of("p0", offset=4)])[0].text is None
        assert len(Client(settings=old).list(limit=500).verdicts) == 200


@pytest.mark.parametrize(
    ("rights", "password", "expected"),
    [
        ("+@all", "wrong", "The login failed"),
        ("+@all -@write", "right", "An ACL denies"),
        ("+@all -@scripting", "right", "An ACL denies"),
    ],
)
def test_the_doctor_names_a_refused_login_or_write(rig, redis, rights, password, expected):
    user = uuid.uuid4().hex
    Redis.from_url(redis.url).execute_command(f"ACL SETUSER {user} on >right ~* {rights}")
    done = rig.run("doctor", redis=f"redis://{user}:{password}@{LOOPBACK}:{redis.port}")
    assert (done.returncode, expected in done.stdout) == (1, True), done.stdout
    assert "start a local one" not in done.stdout
