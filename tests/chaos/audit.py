"""Checks the topics and Redis against the posts topic. It runs none of feedsift's code."""

import json
import zlib
from collections import Counter
from itertools import chain

from redis import Redis

from feedsift.cache.packing import DICTIONARY
from tests.support.topics import read_all

FAILURES = ("lost", "brought_back", "older_over_newer", "good_posts_dead")


def unpacked(stored):
    if stored.startswith(b"{"):
        return stored
    line, deflated = stored.split(b"\n", 1)
    return zlib.decompressobj(-15, DICTIONARY + line.split(b" ", 2)[2]).decompress(deflated)


def audit(deleted, kafka, redis, posts_topic, verdicts_topic, dead_topic, redis_prefix):
    """Counts ids. On the topic, the record that stands last for an id must be the right one.

    `deleted` has the records that the posts and verdicts topics held before they were deleted.
    """
    wanted, junk = {}, set()
    for record in chain(deleted["posts"], read_all(posts_topic, bootstrap_servers=kafka)):
        key = record.key.decode()
        if record.value == b"{junk" or key.startswith("crash"):
            junk.add(key)
        else:
            wanted[key] = record.value and json.loads(record.value)["title"]

    last, times = {}, Counter()
    for record in chain(deleted["verdicts"], read_all(verdicts_topic, bootstrap_servers=kafka)):
        last[record.key.decode()] = outcome = json.loads(record.value)
        times[outcome["id"], *outcome["revision"]] += 1
    dead = {record.key.decode() for record in read_all(dead_topic, bootstrap_servers=kafka)}
    cached = Redis.from_url(redis).mget(
        f"{redis_prefix}:1:{{{zlib.crc32(key.encode()) % 16}}}:verdict:{key}" for key in wanted
    )

    counts = Counter(lost=len(junk - dead), good_posts_dead=len(dead - junk))
    for (key, title), text in zip(wanted.items(), cached, strict=True):
        outcomes = (text and json.loads(unpacked(text)), last.get(key))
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
