"""Creating topics on clusters of several sizes, and on a service that allows few settings."""

from contextlib import nullcontext

import pytest
from kafka import errors
from redis.crc import key_slot

from feedsift.cache.keys import Keys
from feedsift.errors import Unavailable
from feedsift.kafka import sending, topics
from feedsift.settings import Settings

NAMES = ("posts", "verdicts", "posts.dead", "reviews")
# From "Configuration properties for MSK Serverless clusters".
MSK_SERVERLESS = {"cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.ms"}


class Cluster:
    def __init__(self, brokers, allowed=None):
        self._brokers, self._allowed, self.created = brokers, allowed, {}

    def list_topics(self):
        return []

    def create_topics(self, wanted, validate_only, wait_for_metadata):
        ((name, topic),) = wanted.items()
        if topic["replication_factor"] > self._brokers:
            raise errors.InvalidReplicationFactorError
        too_large = int(topic["configs"].get("max.message.bytes", 0)) > 8 * 2**20
        if self._allowed and (too_large or topic["configs"].keys() - self._allowed):
            raise errors.PolicyViolationError
        if not validate_only:
            self.created[name] = topic


def created_on(cluster, monkeypatch, **values):
    monkeypatch.setattr(topics, "open_admin", lambda _: nullcontext(cluster))
    topics.ensure_topics(Settings(**values), *NAMES)
    return cluster.created


@pytest.mark.parametrize(
    ("brokers", "replicas", "in_sync"), [(1, -1, None), (2, 2, None), (3, 3, "2"), (9, 3, "2")]
)
def test_topics_are_as_durable_as_the_cluster_allows(monkeypatch, brokers, replicas, in_sync):
    created = created_on(Cluster(brokers), monkeypatch)
    found = [
        (t["replication_factor"], t["configs"].get("min.insync.replicas")) for t in created.values()
    ]
    assert found == [(replicas, in_sync)] * len(NAMES)


def test_a_managed_service_gets_the_settings_that_it_allows(monkeypatch):
    created = created_on(Cluster(3, MSK_SERVERLESS), monkeypatch)
    assert [created[name]["replication_factor"] for name in NAMES] == [3] * len(NAMES)
    assert created["posts"]["configs"]["message.timestamp.type"] == "LogAppendTime"
    assert created["posts.dead"]["configs"]["max.message.bytes"] == str(8 * 2**20)
    assert created["reviews"]["configs"] == {"cleanup.policy": "compact"}


@pytest.mark.parametrize(
    ("values", "days"),
    [
        ({"ttl_seconds": 60}, 7),
        ({"ttl_seconds": 30 * 86_400}, 30),
        ({"posts_retention_seconds": 86_400}, 1),
    ],
)
def test_a_short_time_to_live_does_not_shorten_the_posts_topic(monkeypatch, values, days):
    created = created_on(Cluster(1), monkeypatch, **values)
    assert created["posts"]["configs"]["retention.ms"] == str(days * 86_400_000)


@pytest.mark.parametrize("masters", range(2, 17))
def test_spread_tags_give_every_redis_master_its_share(masters):
    (keys := Keys("feedsift")).use_tags(spread=True)
    owners = [key_slot(shard.encode()) * masters // 16384 for shard in keys.shards]
    shares = [owners.count(master) for master in range(masters)]
    assert min(shares) >= max(shares) - 1 and min(shares) > 0


def test_a_sender_creates_its_topics_again_after_a_failure(monkeypatch):
    ensured, failures = [], [errors.UnknownTopicOrPartitionError()]

    def send_all(*_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(sending, "ensure_topics", lambda _, *names: ensured.append(names))
    monkeypatch.setattr(sending, "open_producer", lambda _: "a producer")
    monkeypatch.setattr(sending, "close_producer", lambda _: None)
    monkeypatch.setattr(sending, "send_all", send_all)
    sender = sending.Sender(Settings(), "verdicts")
    with pytest.raises(Unavailable):
        sender.send([])
    for _ in range(2):
        sender.send([])
    assert ensured == [("verdicts",)] * 2
