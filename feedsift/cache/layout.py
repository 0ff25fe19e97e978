"""Which hash tags the keys in a Redis Cluster have.

A cache that was begun with plain tags keeps them, so that its keys stay where its readers look.
A new one gets tags that are spread evenly. A marker key says which it is.
"""

import time
from itertools import islice
from typing import Any

from feedsift.settings import Settings

from .keys import Keys
from .queries import Query

_RECHECK_SECONDS = 1
# As long as any other key lives.
_MARKER_SECONDS = 366 * 86_400
_PLAIN, _SPREAD = b"plain", b"spread"


class LayoutTimer:
    """Says when to look at the marker again, which changes if Redis is emptied."""

    def __init__(self, settings: Settings) -> None:
        # On a single server the tags make no difference, and are always plain.
        self._is_cluster = settings.redis.partition("://")[0].endswith("+cluster")
        self._checked_at = -float("inf")

    def is_due(self) -> bool:
        return self._is_cluster and time.monotonic() - self._checked_at > _RECHECK_SECONDS

    def note_checked(self) -> None:
        self._checked_at = time.monotonic()


def after_following_layout[Result](
    keys: Keys, query: Query[Result], timer: LayoutTimer
) -> Query[Result]:
    """Points `keys` at the layout that is in use, and then runs a reader's query."""
    # Without a marker, no key has a spread tag. A writer may set one at any moment.
    if marker := (yield lambda client: client.get(keys.layout)):
        keys.use_tags(spread=marker == _SPREAD)
        timer.note_checked()
    return (yield from query)


def claim_layout(cluster: Any, keys: Keys, seconds: int) -> None:
    """Points a writer's `keys` at the layout that is in use. A new cache gets the spread one."""
    seconds = max(seconds, _MARKER_SECONDS)
    layout = cluster.getex(keys.layout, ex=seconds)
    if layout is None:
        is_begun = any(islice(cluster.scan_iter(keys.every_plain_key, count=10_000), 1))
        cluster.set(keys.layout, _PLAIN if is_begun else _SPREAD, ex=seconds, nx=True)
        layout = cluster.get(keys.layout)
    keys.use_tags(spread=layout == _SPREAD)
