"""What is happening now: a short feed of ids, and counts of labels over time."""

import time
from collections import Counter
from collections.abc import Sequence

from ..verdicts import Verdict, parse_verdict
from .store import VerdictStore

PERIOD_SECONDS = 10
PERIODS_KEPT = 180
# Each entry is a batch. A follower that falls further behind misses the oldest.
_FEED_ENTRIES = 10_000
_FEED_SECONDS = 3600


def announce(store: VerdictStore, verdicts: Sequence[Verdict], *, counted: bool) -> None:
    if not verdicts:
        return
    counts = store.keys.counts(int(time.time()) // PERIOD_SECONDS)
    with store.connected() as client:
        pipeline = client.pipeline(transaction=False)
        ids = " ".join(verdict.id for verdict in verdicts)
        pipeline.xadd(store.keys.feed, {"ids": ids}, maxlen=_FEED_ENTRIES)
        pipeline.expire(store.keys.feed, _FEED_SECONDS)
        if counted:
            for label, count in Counter(verdict.label for verdict in verdicts).items():
                pipeline.hincrby(counts, label, count)
            pipeline.expire(counts, PERIOD_SECONDS * (PERIODS_KEPT + 1))
        pipeline.execute()


def end_of_feed(store: VerdictStore) -> bytes:
    with store.connected() as client:
        last = client.xrevrange(store.keys.feed, count=1)
    return bytes(last[0][0]) if last else b"0"


def read_feed(store: VerdictStore, position: bytes) -> tuple[bytes, list[Verdict]]:
    """The verdicts announced after `position`, as they are now. Waits half a second for some."""
    with store.connected() as client:
        streams = client.xread({store.keys.feed: position}, count=20, block=500)
    entries = streams[0][1] if streams else []
    ids = dict.fromkeys(i for _, fields in entries for i in fields[b"ids"].decode().split())
    verdicts = [verdict for text in store.read([*ids]) if (verdict := parse_verdict(text))]
    return (entries[-1][0] if entries else position), verdicts


def label_counts(store: VerdictStore) -> dict[int, dict[str, int]]:
    """By the second at which each period began. The last period is still running."""
    now = int(time.time()) // PERIOD_SECONDS
    periods = range(now - PERIODS_KEPT + 1, now + 1)
    with store.connected() as client:
        pipeline = client.pipeline(transaction=False)
        for period in periods:
            pipeline.hgetall(store.keys.counts(period))
        return {
            period * PERIOD_SECONDS: {label.decode(): int(n) for label, n in counts.items()}
            for period, counts in zip(periods, pipeline.execute(), strict=True)
        }
