"""No post, and no image host, stops a worker or holds up the other posts."""

import sys

import pytest

from feedsift.stack.processes import free_ports
from feedsift.worker.crash_guard import MAX_CRASHES_IN_A_ROW
from tests.support.faulty import crashing_worker
from tests.support.network import ImageHost
from tests.support.rig import eventually, metric


@pytest.fixture
def slow_host():
    with ImageHost() as server:
        yield server


@pytest.mark.parametrize("stage", ["parse", "judge", "store"])
def test_a_post_that_trips_a_bug_is_dead_lettered_alone(rig, stage):
    rig.send(*(rig.post(f"p{n}") for n in range(10)), rig.post("crash"), rig.post("after"))
    worker = rig.start([sys.executable, "-c", crashing_worker(stage, "crash"), "worker"])
    rig.wait_for_commits(12)
    (letter,) = rig.dead_letters()
    assert (letter["key"], "ZeroDivisionError" in letter["reason"]) == ("crash", True)
    assert len({verdict["id"] for verdict in rig.published()}) == 11
    worker.check()


def test_a_worker_that_fails_on_every_post_stops_and_blames_none(rig):
    rig.send(*(rig.post(f"p{n}") for n in range(10)))
    worker = rig.start([sys.executable, "-c", crashing_worker("judge", ""), "worker"])
    assert worker.process.wait(60) == 2
    assert "fails even on a plain post" in worker.log.read_text()
    assert (rig.committed(), rig.records("dead")) == (0, [])


def test_many_crashes_in_a_row_stop_the_worker_after_it_has_committed_them(rig):
    rig.send(*(rig.post(f"crash{n}") for n in range(MAX_CRASHES_IN_A_ROW)))
    worker = rig.start([sys.executable, "-c", crashing_worker("store", "crash"), "worker"])
    assert worker.process.wait(60) == 2
    assert rig.committed() == len(rig.records("dead")) == MAX_CRASHES_IN_A_ROW


def test_posts_behind_a_slow_host_go_on_and_the_slow_ones_still_get_their_images(
    make_rig, host, slow_host
):
    rig = make_rig(partitions=1, image_allowed_hosts=f"{host.address},{slow_host.address}")
    slow = [rig.post(f"slow{n}", 1, image_url=slow_host.url(f"held/0?n={n}")) for n in range(300)]
    rig.send(*slow, rig.post("after", 1))
    (port,) = free_ports(1)
    rig.worker(max_in_flight=64, image_deadline_seconds=100, health_port=port)
    expected = rig.verdict("after")
    eventually(lambda: metric(port, "feedsift_parked") == 300)
    assert (expected["image"], rig.committed()) == ("used", 0)
    slow_host.released.set()
    rig.wait_for_commits(301)
    for verdict in rig.published():
        assert verdict["scores"] == pytest.approx(expected["scores"], abs=1e-4)


def test_a_slow_image_is_given_up_when_it_holds_back_too_many_commits(make_rig, host, slow_host):
    rig = make_rig(partitions=1, image_allowed_hosts=f"{host.address},{slow_host.address}")
    rig.send(rig.post("slow", image_url=slow_host.url("held/0")))
    (port,) = free_ports(1)
    rig.worker(max_parked_posts=20, image_deadline_seconds=100, health_port=port)
    eventually(lambda: slow_host.active and metric(port, "feedsift_parked"))
    rig.send(*(rig.post(f"p{n}") for n in range(30)))
    rig.wait_for_commits(31)
    assert rig.cached("slow")["image"] == "unavailable"
    eventually(lambda: not slow_host.active)


def test_an_image_that_reaches_its_host_late_is_used(rig, host):
    rig.send(rig.post("soon", image="late/0?after=1"), rig.post("later", image="late/1?after=3"))
    rig.worker()
    assert [rig.verdict(name)["image"] for name in ("soon", "later")] == ["used", "gone"]
    assert "Sent 1 posts" in rig.run("rescore").stderr
    eventually(lambda: rig.cached("later")["image"] == "used")
