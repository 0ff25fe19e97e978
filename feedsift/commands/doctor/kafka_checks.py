"""Whether Kafka lets a worker do its work, and keeps what it is given."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from feedsift.errors import BadPost
from feedsift.kafka.connection import open_admin, translate_errors
from feedsift.kafka.posts import PostDecoder
from feedsift.kafka.reading import lag_of, read_latest
from feedsift.kafka.topics import describe_topic, topic_config
from feedsift.settings import Settings
from feedsift.worker.consuming.commits import ExactlyOnce
from feedsift.worker.repairs.replay import has_waiting_letters

from .finding import Finding

_SAMPLE_PER_PARTITION = 50


def check_kafka(settings: Settings) -> Iterator[Finding]:
    rights = {
        settings.posts_topic: "READ",
        settings.verdicts_topic: "WRITE",
        settings.dead_topic: "WRITE",
        # A worker erases the decision on a post that is deleted.
        settings.reviews_topic: "WRITE",
        settings.banks_topic: "READ",
    }
    readable = set()
    with open_admin(settings) as admin:
        yield "ok", f"Kafka answers at {settings.kafka}"
        for name, right in rights.items():
            try:
                topic = describe_topic(admin, name)
            except TopicAuthorizationFailedError:
                topic = {"authorized_operations": [], "partitions": []}
            if topic is None:
                if name not in (settings.reviews_topic, settings.banks_topic):
                    yield "warn", f"There is no topic `{name}` yet. A worker creates it, if it may."
            elif not _may(topic, right):
                yield "FAIL", f"This user may not {right.lower()} `{name}`. Grant it {right} there."
            else:
                config = topic_config(admin, name)
                problems = [
                    *_check_settings(settings, name, config),
                    *_check_replicas(topic, config),
                ]
                yield from problems or [("ok", f"Topic `{name}` is there")]
                readable |= {name} if _may(topic, "READ") else set()
        if not _may_join(admin, settings.group):
            yield (
                "FAIL",
                f"This user may not join the group `{settings.group}`. Grant it READ there.",
            )
            return
    if settings.exactly_once:
        with translate_errors(settings):
            ExactlyOnce(settings).close()
    if settings.posts_topic in readable:
        yield "ok", f"{lag_of(settings):,} posts wait for the group `{settings.group}`"
        yield from _check_keys(settings)
    if settings.dead_topic in readable:
        yield from _check_dead_letters(settings)


def _may(described: dict[str, Any], right: str) -> bool:
    """A broker that does not tell of rights is taken to allow everything."""
    rights = described["authorized_operations"]
    return rights is None or right in rights


def _may_join(admin: KafkaAdminClient, group: str) -> bool:
    try:
        described = admin.describe_groups([group])[group]
    except GroupAuthorizationFailedError:
        return False
    except (KafkaError, ValueError):
        # The group's coordinator is not up yet, or names a right that kafka-python does not know.
        return True
    return "Authorization" not in (described["error"] or "") and _may(described, "READ")


def _check_settings(settings: Settings, name: str, config: dict[str, str]) -> Iterator[Finding]:
    is_for_ever = name in (settings.reviews_topic, settings.banks_topic)
    if (
        is_for_ever
        and "delete" in config.get("cleanup.policy", "")
        and config.get("retention.ms") != "-1"
    ):
        yield "warn", f"`{name}` drops its old records. Set cleanup.policy=compact."
    if not is_for_ever and "compact" in config.get("cleanup.policy", ""):
        problem = f"`{name}` is compacted, which can keep an older record over a newer one"
        yield "warn", f"{problem}. Set cleanup.policy=delete."
    if name == settings.dead_topic and config.get("retention.ms") == "-1":
        yield "warn", f"`{name}` keeps deleted posts' text for ever. Set retention.ms=2592000000."
    if name == settings.posts_topic and config.get("message.timestamp.type") == "CreateTime":
        problem = f"In `{name}`, a producer with a wrong clock can make an edit lose"
        yield "warn", f"{problem}. Set message.timestamp.type=LogAppendTime."
    seconds, consequence = {
        settings.posts_topic: (settings.posts_retention, "to outlast a long outage"),
        settings.verdicts_topic: (settings.ttl_seconds, "to rebuild the cache from"),
    }.get(name, (0, ""))
    if 0 <= int(config.get("retention.ms", -1)) < 1000 * seconds:
        yield "warn", f"`{name}` keeps too little {consequence}. Set retention.ms={1000 * seconds}."


def _check_replicas(topic: dict[str, Any], config: dict[str, str]) -> Iterator[Finding]:
    name = topic["name"]
    replicas = min(len(partition["replica_nodes"]) for partition in topic["partitions"])
    if replicas < 3:
        copies = "one replica" if replicas == 1 else "two replicas"
        problem = f"`{name}` has only {copies}, so the loss of a broker can lose records"
        yield "warn", f"{problem}. Run three brokers, and reassign its partitions to them."
    elif int(config.get("min.insync.replicas", 2)) < 2:
        problem = f"`{name}` takes a write that only one broker has"
        yield "warn", f"{problem}. Set min.insync.replicas=2."
    if config.get("unclean.leader.election.enable") == "true":
        problem = f"In `{name}`, a replica that is behind may take over and drop records"
        yield "warn", f"{problem}. Set unclean.leader.election.enable=false."


def _check_keys(settings: Settings) -> Iterator[Finding]:
    keyed, posts = [], PostDecoder(settings)
    for record in read_latest(settings, settings.posts_topic, _SAMPLE_PER_PARTITION):
        with suppress(BadPost):
            keyed.append(posts.is_keyed_by_id(record.key, posts.parse(record.key, record.value)))
    if not all(keyed):
        yield (
            "warn",
            f"{keyed.count(False):,} of the latest {len(keyed):,} posts have a key that is not "
            "their id, so an edit or a deletion can lose to the post. Key each record by its id.",
        )


def _check_dead_letters(settings: Settings) -> Iterator[Finding]:
    if has_waiting_letters(settings):
        fix = "See `feedsift dead-letters list`, and then `replay` or `discard` them"
        yield "FAIL", f"Records wait in `{settings.dead_topic}`, with no verdict. {fix}."
