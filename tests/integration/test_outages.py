"""A service that is down is named and waited for. It never costs a post or worsens a verdict."""

import signal
import sys

import pytest
from redis import Redis

from feedsift.stack.processes import LOOPBACK, accepts, free_ports
from feedsift.stack.triton import is_ready
from tests.support import servers
from tests.support.faulty import MAIN
from tests.support.rig import eventually, wait_for_log
from tests.support.usage import processes_of


def assert_all_judged(rig, count):
    rig.wait_for_commits(count)
    assert {v["id"] for v in rig.published() if v["image"] == "used"} == {
        f"p{n}" for n in range(count)
    }
    assert rig.records("dead") == []


@pytest.mark.parametrize(
    ("command", "service"), [(("produce", "-"), "kafka"), (("verdict", "a"), "redis")]
)
def test_a_short_command_names_the_service_that_it_cannot_reach(rig, command, service):
    address = f"{LOOPBACK}:{free_ports(1)[0]}"
    done = rig.run(*command, input="", connect_seconds=1, **{service: address})
    assert done.returncode == 2
    assert f"{service.title()} at {address} cannot be used" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("service", ["kafka", "redis", "triton"])
def test_a_worker_names_the_service_that_it_waits_for_and_can_be_stopped(rig, service):
    address = f"{LOOPBACK}:{free_ports(1)[0]}"
    worker = rig.worker(connect_seconds=1, **{service: address})
    wait_for_log(worker, f"{service.title()} at {address}")
    worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait(30) == 0


def test_a_model_that_triton_lacks_is_named_with_the_fix(rig):
    wait_for_log(rig.worker(model="other"), "feedsift serve --model other")


def test_triton_dying_is_waited_for(make_rig, repository, tmp_path):
    with servers.start_triton(repository, tmp_path, "tiny") as triton:
        rig = make_rig(triton=triton.url)
        worker = rig.worker()
        wait_for_log(worker, '"assigned"')
        triton.stop(signal.SIGKILL)
        rig.send(*(rig.post(f"p{n}") for n in range(10)))
        wait_for_log(worker, "is not answering")
        assert rig.committed() == 0
        servers.restart(triton, lambda: is_ready(triton.ports.http))
        assert_all_judged(rig, 10)


def test_redis_being_full_and_then_dying_is_waited_for(make_rig, tmp_path):
    with servers.start_redis(tmp_path / "redis") as redis:
        rig = make_rig(redis=redis.url)
        Redis.from_url(redis.url).config_set("maxmemory", 1)
        rig.send(*(rig.post(f"p{n}") for n in range(10)))
        wait_for_log(rig.worker(), "maxmemory")
        redis.stop(signal.SIGKILL)
        assert rig.committed() == 0
        servers.restart(redis, lambda: accepts(redis.port))
        assert_all_judged(rig, 10)
        assert rig.cached("p0")["image"] == "used"


def test_cut_broker_connections_are_waited_for(make_rig, host, tmp_path):
    with servers.evicting_broker(tmp_path) as (address, proxy):
        rig = make_rig(kafka=address)
        rig.send(*(rig.post(f"p{n}", image="held/0") for n in range(10)))
        worker = rig.worker(connect_seconds=1, image_deadline_seconds=60)
        eventually(lambda: host.active)
        proxy.cut()
        host.released.set()
        wait_for_log(worker, f"Kafka at {address}")
        proxy.restore()
        assert_all_judged(rig, 10)
        rig.close()


def test_a_frozen_worker_that_lost_its_partition_brings_no_deleted_post_back(
    make_rig, host, tmp_path
):
    with servers.evicting_broker(tmp_path) as (address, _):
        rig = make_rig(kafka=servers.OWN_KAFKA or address)
        rig.send(rig.post("p", image="held/0"))
        frozen = rig.worker(image_deadline_seconds=200)
        eventually(lambda: host.active)
        frozen.process.send_signal(signal.SIGSTOP)
        host.released.set()
        rig.send(("p", None))
        rig.worker()
        rig.wait_for_commits(2)
        frozen.process.send_signal(signal.SIGCONT)
        wait_for_log(frozen, '"assigned"', times=2)
        frozen.stop()
        assert rig.cached("p")["deleted"] is True
        assert rig.published()[-1] == rig.cached("p")
        rig.close()


def failing_once(rig, banks, posts, **settings):
    """A worker whose first poll of the banks, and first of the posts, each run this code."""
    program = f"""
import kafka, struct, time
poll, faults = kafka.KafkaConsumer.poll, {{False: {banks!r}, True: {posts!r}}}
def broken(self, *arguments, **options):
    exec(faults.pop(self.config["group_id"] is not None, ""))
    return poll(self, *arguments, **options)
kafka.KafkaConsumer.poll = broken
{MAIN}"""
    return rig.start([sys.executable, "-c", program, "worker"], **settings)


def test_a_consumer_that_fails_in_an_unforeseen_way_is_replaced(rig):
    rig.send(*(rig.post(f"p{n}") for n in range(10)))
    worker = failing_once(rig, "raise struct.error('one')", "raise struct.error('another')")
    assert_all_judged(rig, 10)
    assert all(f"error('{name}')" in worker.log.read_text() for name in ("one", "another"))


def test_a_consumer_that_hangs_ends_the_worker(rig):
    worker = failing_once(rig, *["time.sleep(600)"] * 2, connect_seconds=1, session_seconds=3)
    assert worker.process.wait(60) == 2
    assert worker.log.read_text().count("never returned") == 2


def test_a_killed_worker_leaves_no_decoder_behind(rig):
    wait_for_log(worker := rig.worker(), '"ready"')
    assert len(processes_of(worker)) > 1
    worker.process.kill()
    eventually(lambda: not processes_of(worker), what="the decoders' end")
