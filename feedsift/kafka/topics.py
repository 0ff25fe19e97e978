"""Creates feedsift's topics."""

from contextlib import closing

from kafka import KafkaAdminClient
from kafka import errors as kafka_errors

from feedsift.common.logs import log
from feedsift.settings import Settings

from .connection import MAX_MESSAGE_BYTES, client_options, translate_errors


def ensure_topics(settings: Settings, *names: str) -> None:
    """Creates those of these topics that are missing, and changes no other."""
    kept = {"cleanup.policy": "delete", "retention.ms": str(settings.ttl_seconds * 1000)}
    configs = {
        # The broker's clock, so that producers whose clocks differ cannot reorder revisions.
        settings.posts_topic: kept | {"message.timestamp.type": "LogAppendTime"},
        # Not compacted: compaction keeps a key's last record, which need not be its newest.
        settings.verdicts_topic: kept,
        settings.reviews_topic: {
            "cleanup.policy": "compact",
            "max.compaction.lag.ms": str(86_400_000),
        },
        settings.dead_topic: kept
        | {"retention.ms": "-1", "max.message.bytes": str(MAX_MESSAGE_BYTES)},
    }
    with translate_errors(settings), closing(KafkaAdminClient(**client_options(settings))) as admin:
        for name in sorted(set(names) - set(admin.list_topics())):
            is_small = name in (settings.dead_topic, settings.reviews_topic)
            partitions = 1 if is_small else settings.partitions
            topic = {"num_partitions": partitions, "configs": configs[name]}
            try:
                admin.create_topics({name: topic}, wait_for_metadata=True)
            except kafka_errors.TopicAlreadyExistsError:
                log.debug("another process created the topic", topic=name)
