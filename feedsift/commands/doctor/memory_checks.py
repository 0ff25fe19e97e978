"""Whether Redis has room for the verdicts, at the rate at which posts come."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import redis

from feedsift.cache.filters import Selection
from feedsift.cache.listing import MAX_PAGE, newest_first
from feedsift.cache.sizing import bytes_needed
from feedsift.cache.store import VerdictStore
from feedsift.errors import FeedsiftError
from feedsift.kafka.connection import translate_errors
from feedsift.kafka.reading import open_consumer, partitions_of
from feedsift.settings import Settings

from .finding import Finding
from .redis_checks import masters_of

_HOUR, _DAY = 3600, 86_400
# The rest is for fragmentation, and for keys that have expired and are not freed yet.
_USABLE_SHARE = 0.8


def check_memory(settings: Settings) -> Iterator[Finding]:
    # The other checks name a server that does not answer, or that refuses this.
    with suppress(FeedsiftError), closing(VerdictStore(settings)) as store:
        if rate := _posts_per_second(settings):
            sample = store.run(newest_first(store.keys, Selection({}), MAX_PAGE, None)).verdicts
            yield _compared(rate, bytes_needed(settings, rate, sample), *_room(store))


def _posts_per_second(settings: Settings) -> float:
    """Over the last day. A younger topic counts as an hour old or more: it may hold one burst."""
    now = time.time()
    with translate_errors(settings), closing(open_consumer(settings)) as consumer:
        if not (partitions := partitions_of(consumer, settings.posts_topic)):
            return 0
        found = consumer.offsets_for_times(dict.fromkeys(partitions, int(1000 * (now - _DAY))))
        ends = consumer.end_offsets(partitions)
    # Some brokers answer for an empty partition with the time -1.
    firsts = {p: first for p, first in found.items() if first and first.timestamp > 0}
    count: int = sum(ends[partition] - first.offset for partition, first in firsts.items())
    began: float = min((first.timestamp / 1000 for first in firsts.values()), default=now)
    return count / min(max(now - began, _HOUR), _DAY)


def _room(store: VerdictStore) -> tuple[int, str]:
    """The bytes that the masters have, and what sets that limit. 0 if they do not say."""
    with store.connected() as client, suppress(redis.ResponseError):
        infos = [master.info("memory") for master in masters_of(client)]
        for field, name in (
            ("maxmemory", "maxmemory"),
            ("total_system_memory", "its host's memory"),
        ):
            # Keys are spread evenly, so the smallest master is full first.
            if smallest := min(info.get(field, 0) for info in infos):
                return smallest * len(infos), name
    return 0, ""


def _compared(rate: float, size: float, room: int, limit: str) -> Finding:
    needed = f"At {rate:,.2f} posts a second, Redis will need about {_in_words(size)}"
    if not room:
        return "ok", needed
    text = f"{needed}, and {limit} is {_in_words(room)}"
    if size <= _USABLE_SHARE * room:
        return "ok", text
    fix = f"Give it {_in_words(size / _USABLE_SHARE)}"
    return "warn", f"{text}. {fix}, or lower `allowed_ttl_seconds` or `ttl_seconds`."


def _in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
