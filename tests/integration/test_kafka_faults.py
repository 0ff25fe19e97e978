"""Topics that are deleted, cut short, grown or too small, and what the operator is told."""

import json
from contextlib import closing

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from feedsift.kafka import banks
from feedsift.kafka.connection import open_admin
from feedsift.kafka.messages import Message
from feedsift.kafka.reading import lag_of, open_consumer
from feedsift.kafka.sending import Sender, open_producer
from feedsift.stack.processes import free_ports
from tests.support import servers
from tests.support.rig import eventually, metric, wait_for_log
from tests.support.tools import needs_apache_kafka


@pytest.fixture
def rig_with_topic_ids(make_rig, tmp_path):
    """noida-db gives its topics no ids, and creates a deleted one again by itself."""
    with (
        servers.evicting_broker(tmp_path) as (address, _),
        make_rig(kafka=servers.OWN_KAFKA or address, partitions=1) as rig,
    ):
        yield rig


def with_size_limit(make_rig, topic, limit):
    """A rig whose topic of this kind was made by an operator."""
    rig = make_rig(partitions=1)
    name = f"{getattr(rig.settings, topic)}-small"
    with open_admin(rig.settings) as admin:
        made = {"num_partitions": 1, "configs": {"max.message.bytes": str(limit)}}
        admin.create_topics({name: made}, wait_for_metadata=True)
    return make_rig(partitions=1, **{topic: name})


def test_a_posts_topic_that_is_made_anew_is_read_from_its_start(rig_with_topic_ids, host):
    rig = rig_with_topic_ids
    rig.send(*(rig.post(f"old{n}", image=f"held/0?n={n}") for n in range(50)))
    worker = rig.worker(max_in_flight=50, max_parked_posts=0, image_deadline_seconds=60)
    eventually(lambda: host.active == 50)
    rig.recreate_topic("posts")
    rig.send(*(rig.post(f"new{n}") for n in range(80)))
    host.released.set()
    rig.wait_for_commits(80)
    assert all(rig.store.read([f"new{n}" for n in range(80)]))
    assert "was deleted" in worker.log.read_text()


@needs_apache_kafka
def test_a_commit_that_was_made_for_a_deleted_topic_skips_nothing(make_rig):
    rig = make_rig(partitions=1)
    rig.send(*(rig.post(f"p{n}") for n in range(20)))
    with closing(open_consumer(rig.settings, group_id=rig.settings.group)) as group:
        group.commit(
            {TopicPartition(rig.settings.posts_topic, 0): OffsetAndMetadata(15, "old", -1)}
        )
    rig.worker()
    rig.wait_for_commits(20)
    assert len(rig.published()) == 20


@needs_apache_kafka
def test_a_deleted_verdicts_topic_is_created_again(rig):
    """Both local brokers take writes for a topic that was deleted."""
    rig.worker(connect_seconds=1)
    rig.send(rig.post("before"))
    rig.wait_for_commits(1)
    with open_admin(rig.settings) as admin:
        admin.delete_topics([rig.settings.verdicts_topic])
    rig.send(rig.post("after"))
    rig.wait_for_commits(2)
    assert [verdict["id"] for verdict in rig.published()] == ["after"]


def test_records_that_retention_deleted_are_counted_and_logged(make_rig):
    rig, (port,) = make_rig(partitions=1), free_ports(1)
    rig.send(*(rig.post(f"p{n}") for n in range(30)))
    partition = TopicPartition(rig.settings.posts_topic, 0)
    with closing(open_consumer(rig.settings, group_id=rig.settings.group)) as group:
        group.commit({partition: OffsetAndMetadata(5, "", -1)})
    with open_admin(rig.settings) as admin:
        admin.delete_records({partition: 22})
    worker = rig.worker(health_port=port)
    rig.wait_for_commits(30)
    assert (metric(port, "feedsift_skipped_records_total"), len(rig.published())) == (17, 8)
    assert '"skipped": 17' in worker.log.read_text()


def test_lag_counts_unread_and_added_partitions_and_no_aborted_records(rig, host):
    settings, (port,) = rig.settings, free_ports(1)
    worker = rig.worker(
        health_port=port, max_in_flight=8, max_parked_posts=0, image_deadline_seconds=60
    )
    wait_for_log(worker, '"assigned"')
    rig.send(*(rig.post(f"held{n}", image=f"held/0?n={n}") for n in range(8)))
    eventually(lambda: host.active == 8)
    rig.send(*(rig.post(f"p{n}", image="held/0") for n in range(292)))
    eventually(lambda: metric(port, "feedsift_lag") == 300)
    host.released.set()

    with open_admin(settings) as admin:
        admin.create_partitions({settings.posts_topic: 4})
    wait_for_log(worker, "[0, 1, 2, 3]")
    with closing(open_producer(settings, transactional_id=settings.group)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for _ in range(50):
            producer.send(settings.posts_topic, json.dumps(rig.post("x")).encode(), partition=3)
        producer.flush()
        producer.abort_transaction()
    rig.wait_for_commits(351)
    eventually(lambda: metric(port, "feedsift_lag") == 0)
    assert (lag_of(settings), rig.cached("x")) == (0, None)


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_small_verdicts_topic_gets_each_verdict_once(make_rig, exactly_once):
    rig = with_size_limit(make_rig, "verdicts_topic", 4000)
    rig.send(*(rig.post(f"p{n}", image=None) for n in range(200)))
    rig.worker(exactly_once=exactly_once)
    rig.wait_for_commits(200)
    assert sorted(v["id"] for v in rig.published()) == sorted(f"p{n}" for n in range(200))

    rig.send(rig.post("long", permalink="x" * 4000), rig.post("after"))
    rig.wait_for_commits(202)
    (letter,) = rig.dead_letters()
    assert (letter["key"], "max.message.bytes" in letter["reason"]) == ("long", True)
    assert rig.published()[-1]["id"] == "after"


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_record_too_large_for_the_dead_letters_is_cut_and_blocks_nothing(make_rig, exactly_once):
    rig = with_size_limit(make_rig, "dead_topic", 20_000)
    rig.send(("large", bytes(300_000)), ("small", bytes(10_000)), rig.post("after"))
    rig.worker(exactly_once=exactly_once)
    rig.wait_for_commits(3)
    letters = {letter["key"]: letter["truncated"] for letter in rig.dead_letters()}
    assert letters == {"large": True, "small": False}
    assert [verdict["id"] for verdict in rig.published()] == ["after"]


def test_miskeyed_records_and_waiting_dead_letters_are_reported(rig):
    (port,) = free_ports(1)
    keys = [(None, "a"), ("author", "b"), ("t3_c", "c")]
    rig.send(*((key, json.dumps(rig.post(i)).encode()) for key, i in keys), ("k", b"junk"))
    worker = rig.worker(health_port=port)
    rig.wait_for_commits(4)
    assert metric(port, "feedsift_miskeyed_records_total") == 2
    assert worker.log.read_text().count("key is not its post's id") == 1
    done = rig.run("doctor")
    assert (done.returncode, "dead-letters list" in done.stdout) == (1, True)
    assert "2 of the latest 3 posts have a key" in done.stdout
    assert "Discarded 1" in rig.run("dead-letters", "discard").stderr
    assert rig.run("doctor").returncode == 0


def test_the_banks_are_read_again_only_when_their_topic_is_made_anew(
    make_rig, tmp_path, monkeypatch
):
    monkeypatch.setattr(banks, "_RECHECK_SECONDS", 0)
    opened, open_admin = [], banks.open_admin
    monkeypatch.setattr(banks, "open_admin", lambda s: opened.append(s) or open_admin(s))
    with servers.evicting_broker(tmp_path) as (address, _):
        rig = make_rig(kafka=address)
        topic, reader = rig.settings.banks_topic, banks.BankReader(rig.settings)
        for count in (10, 30):
            with closing(Sender(rig.settings, topic)) as sender:
                sender.send([Message(topic, b"%d" % n, b"{}") for n in range(count)])
            opened.clear()
            reads = [reader.read() for _ in range(20)]
            assert len(opened) == 1
            assert [read.is_start for read in reads] == [True] + [False] * 19
            assert sum(len(read.records) for read in reads) == count
            rig.recreate_topic("banks")
        reader.close()
