"""Creates feedsift's topics, as durable as the cluster allows, and describes them."""

from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource

from feedsift.common.logs import log
from feedsift.settings import Settings

from .connection import open_admin

# The most that MSK Serverless and Confluent Cloud allow.
MAX_MESSAGE_BYTES = 8 * 2**20
# A letter holds its post's text, and one older than `ttl_seconds` is not replayed anyway.
_LETTER_SECONDS = 30 * 86_400
# -1 is the broker's default.
_REPLICA_CHOICES = (3, 2, -1)
_REFUSED_SETTING = (
    kafka_errors.PolicyViolationError,
    kafka_errors.InvalidConfigurationError,
    kafka_errors.InvalidRequestError,
)


def ensure_topics(settings: Settings, *names: str) -> None:
    """Creates those of these topics that are missing, and changes no other."""
    with open_admin(settings) as admin:
        for name in sorted(set(names) - set(admin.list_topics())):
            # Another process may create it first.
            with suppress(kafka_errors.TopicAlreadyExistsError):
                _create(admin, settings, name)


def describe_topic(admin: KafkaAdminClient, name: str) -> dict[str, Any] | None:
    """The topic's id, partitions and this user's rights on it, or None if it does not exist."""
    (topic,) = admin.describe_topics([name])
    error = kafka_errors.for_code(topic["error_code"])
    if error is kafka_errors.UnknownTopicOrPartitionError:
        return None
    if error is not kafka_errors.NoError:
        raise error(name)
    return dict(topic)


def topic_id(admin: KafkaAdminClient, name: str) -> str | None:
    """None if the topic does not exist, and empty for a broker that gives its topics no ids."""
    topic = describe_topic(admin, name)
    return None if topic is None else str(topic["topic_id"] or "")


def topic_config(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """Empty if the topic does not exist, or this user may not see its settings."""
    described = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
    return {key: entry["value"] for key, entry in described["topic"][name].items()}


def _wanted_config(settings: Settings, name: str, replicas: int) -> dict[str, str]:
    config: dict[str, object] = {
        # Not compacted: compaction keeps a key's last record, which need not be its newest.
        "cleanup.policy": "delete",
        "retention.ms": settings.ttl_seconds * 1000,
    }
    if name == settings.posts_topic:
        config["retention.ms"] = settings.posts_retention * 1000
        # The broker's clock, so that producers whose clocks differ cannot reorder revisions.
        config["message.timestamp.type"] = "LogAppendTime"
    elif name == settings.dead_topic:
        config |= {
            "retention.ms": 1000 * max(_LETTER_SECONDS, settings.ttl_seconds),
            "max.message.bytes": MAX_MESSAGE_BYTES,
        }
    elif name in (settings.reviews_topic, settings.banks_topic):
        config = {"cleanup.policy": "compact", "max.compaction.lag.ms": 86_400_000}
    if replicas >= 3:
        # A write then counts only when two brokers have it, and one may still be down.
        config["min.insync.replicas"] = 2
    return {key: str(value) for key, value in config.items()}


def _create(admin: KafkaAdminClient, settings: Settings, name: str) -> None:
    is_small = name in (settings.dead_topic, settings.reviews_topic, settings.banks_topic)

    def request(replicas: int, config: dict[str, str], *, only_check: bool = False) -> None:
        partitions = 1 if is_small else settings.partitions
        topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}
        admin.create_topics(
            {name: topic}, validate_only=only_check, wait_for_metadata=not only_check
        )

    def is_accepted(replicas: int, config: dict[str, str]) -> bool:
        with suppress(kafka_errors.InvalidReplicationFactorError, *_REFUSED_SETTING):
            request(replicas, config, only_check=True)
            return True
        return False

    with suppress(*_REFUSED_SETTING):
        for replicas in _REPLICA_CHOICES:
            with suppress(kafka_errors.InvalidReplicationFactorError):
                request(replicas, _wanted_config(settings, name, replicas))
                return
    # A managed service allows only some settings, so find out which.
    replicas = next((choice for choice in _REPLICA_CHOICES if is_accepted(choice, {})), -1)
    wanted = _wanted_config(settings, name, replicas)
    config = {key: value for key, value in wanted.items() if is_accepted(replicas, {key: value})}
    request(replicas, config)
    log.warning("Kafka refused some settings", topic=name, refused=sorted(wanted.keys() - config))
