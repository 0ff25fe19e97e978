"""`feedsift worker --rebuild-cache`: fills Redis from the reviews and verdicts topics."""

from contextlib import closing
from itertools import batched

from feedsift.cache.decisions import restore_decisions
from feedsift.cache.store import VerdictStore
from feedsift.common.terminal import progress_bars, say
from feedsift.kafka.history import read_decisions, read_outcomes
from feedsift.kafka.topics import ensure_topics
from feedsift.settings import Settings

_BATCH = 1000


def rebuild_cache(settings: Settings) -> None:
    """Safe beside running workers, and in any order: the higher revision wins."""
    read = 0
    with closing(VerdictStore(settings)) as store, progress_bars() as bars:
        store.ping()
        ensure_topics(settings, settings.reviews_topic)
        # First, so that each verdict is stored with its decision, and stays out of the queue.
        decisions = read_decisions(settings)
        restore_decisions(store, list(decisions.values()))
        outcomes = bars.track(read_outcomes(settings), description="Restoring")
        for batch in batched(outcomes, _BATCH, strict=False):
            store.write(batch, "restore")
            read += len(batch)
    say(f"Restored Redis from {read:,} verdicts and deletions, and {len(decisions):,} decisions.")
