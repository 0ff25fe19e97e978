"""What is happening now: a short feed of ids, and counts of labels over time."""

import time
from collections import Counter
from collections.abc import Sequence

import orjson

from feedsift.records.verdict import Outcome, Verdict, parse_outcome

from .filters import Selection
from .keys import Keys
from .queries import Query, get_outcomes, in_pipeline
from .store import VerdictStore, Written

PERIOD_SECONDS = 10
PERIODS_KEPT = 180
# Each entry is a batch. A follower that falls further behind misses the oldest.
_FEED_ENTRIES = 10_000
_FEED_SECONDS = 3600


def announce(store: VerdictStore, written: Sequence[Written], *, counted: bool) -> None:
    """Tells followers what was stored. With `counted`, verdicts add to the label counts too."""
    verdicts = [one.outcome for one in written if one.text and isinstance(one.outcome, Verdict)]
    replaced = {one.outcome.id: [*one.replaced] for one in written if one.replaced}
    if not verdicts and not replaced:
        return
    counts = store.keys.counts(int(time.time()) // PERIOD_SECONDS)
    with store.connected() as client:
        pipeline = client.pipeline(transaction=False)
        entry = {
            "ids": " ".join(verdict.id for verdict in verdicts),
            "replaced": orjson.dumps(replaced),
        }
        pipeline.xadd(store.keys.feed, entry, maxlen=_FEED_ENTRIES)
        pipeline.expire(store.keys.feed, _FEED_SECONDS)
        if counted:
            for label, count in Counter(verdict.label for verdict in verdicts).items():
                pipeline.hincrby(counts, label, count)
            pipeline.expire(counts, PERIOD_SECONDS * (PERIODS_KEPT + 1))
        pipeline.execute()


class FeedCursor:
    """A follower's place in the feed."""

    def __init__(self, keys: Keys, wanted: Selection, *, retractions: bool) -> None:
        self._retractions = retractions
        self._keys = keys
        self._wanted = wanted
        self._position = b"0"

    def skip_to_end(self) -> Query[None]:
        if last := (yield lambda client: client.xrevrange(self._keys.feed, count=1)):
            self._position = last[0][0]

    def read(self) -> Query[list[Outcome]]:
        """The current verdicts of the posts announced since the last read.

        If none was announced, it waits half a second for one.
        """
        start = {self._keys.feed: self._position}
        streams = yield lambda client: client.xread(start, count=20, block=500)
        entries = streams[0][1] if streams else []
        ids = dict.fromkeys(i for _, fields in entries for i in fields[b"ids"].decode().split())
        were_wanted = {
            post_id: None
            for _, fields in (entries if self._retractions else ())
            for post_id, before in orjson.loads(fields.get(b"replaced", b"{}")).items()
            if self._wanted.had(*before)
        }
        texts = yield from get_outcomes(map(self._keys.verdict, ids | were_wanted))
        if entries:
            self._position = entries[-1][0]
        return [
            outcome
            for outcome in map(parse_outcome, filter(None, texts))
            if outcome.id in were_wanted
            or (isinstance(outcome, Verdict) and self._wanted.includes(outcome))
        ]


def label_counts(keys: Keys) -> Query[dict[int, dict[str, int]]]:
    """The verdicts of each label in each period, by the period's start. The last is unfinished."""
    now = int(time.time()) // PERIOD_SECONDS
    periods = range(now - PERIODS_KEPT + 1, now + 1)
    hashes = yield in_pipeline("hgetall", [[keys.counts(period)] for period in periods])
    return {
        period * PERIOD_SECONDS: {label.decode(): int(n) for label, n in counts.items()}
        for period, counts in zip(periods, hashes, strict=True)
    }
