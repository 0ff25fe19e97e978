"""Checks the topics and Redis against the posts topic. It uses none of feedsift's code."""

import json
from collections import Counter

from kafka import KafkaConsumer, TopicPartition
from redis import Redis

FAILURES = ("lost", "brought_back", "older_over_newer", "good_posts_dead")


def read_all(kafka, topic):
    consumer = KafkaConsumer(
        bootstrap_servers=kafka, auto_offset_reset="earliest", receive_message_max_bytes=2**30
    )
    partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
    consumer.assign(partitions)
    ends = consumer.end_offsets(partitions)
    while any(consumer.position(partition) < ends[partition] for partition in partitions):
        for records in consumer.poll(500).values():
            yield from records
    consumer.close()


def audit(kafka, redis, posts_topic, verdicts_topic, dead_topic, redis_prefix):
    """Counts ids. On the topic, the record that stands last for an id must be the right one."""
    wanted, junk = {}, set()
    for record in read_all(kafka, posts_topic):
        key = record.key.decode()
        if record.value == b"{junk":
            junk.add(key)
        else:
            wanted[key] = record.value and json.loads(record.value)["title"]

    last, times = {}, Counter()
    for record in read_all(kafka, verdicts_topic):
        last[record.key.decode()] = outcome = json.loads(record.value)
        times[outcome["id"], *outcome["revision"]] += 1
    dead = {record.key.decode() for record in read_all(kafka, dead_topic)}
    cached = Redis.from_url(redis).mget(f"{redis_prefix}:verdict:{key}" for key in wanted)

    counts = Counter(lost=len(junk - dead), good_posts_dead=len(dead - junk))
    for (key, title), text in zip(wanted.items(), cached, strict=True):
        outcomes = (text and json.loads(text), last.get(key))
        if None in outcomes:
            counts["lost"] += 1
        elif title is None:
            counts["brought_back"] += any("post" in outcome for outcome in outcomes)
        else:
            titles = {outcome.get("post", {}).get("title") for outcome in outcomes}
            counts["older_over_newer"] += titles != {title}
    return {name: counts[name] for name in FAILURES} | {
        "ids": len(wanted),
        "duplicates": times.total() - len(times),
    }
