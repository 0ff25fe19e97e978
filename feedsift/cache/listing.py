"""Pages of verdicts from the indexes. A page costs the same however many verdicts there are."""

import base64
import binascii
import heapq
from collections.abc import Callable
from functools import partial
from itertools import batched, groupby, islice

from pydantic import BaseModel

from feedsift.errors import FeedsiftError
from feedsift.records.labels import NO_SIGNAL, SIX_WAY
from feedsift.records.verdict import Verdict, parse_verdict, sortable_time

from .filters import Selection
from .keys import SHARDS, Keys, author_bucket
from .queries import Query, get_outcomes, in_pipeline

MAX_PAGE = 1000
# An index covers one filter, and the others are checked entry by entry. This bounds one call.
_MAX_EXAMINED = 5000

# Gives so many of an index's entries, from below a bound downwards.
type _Entries = Callable[[str, int], Query[list[str]]]


class Page(BaseModel):
    """Verdicts, and in `next` the `after` of the following page.

    `next` is None on the last page. A page can be short, or empty, without being the last.
    """

    verdicts: list[Verdict]
    next: str | None
    # For a grouped queue: the queued posts of each verdict's `group`, where there are several.
    copies: dict[str, int] = {}


class QueueSize(BaseModel):
    queued: int
    # How many of them fit the filters. If it is not exact, there may be more.
    matching: int
    is_exact: bool


def newest_first(keys: Keys, wanted: Selection, limit: int, after: str | None) -> Query[Page]:
    # Short-lived verdicts have indexes of their own, whose entries expire sooner.
    indexes = ["time", "allowed"]
    if wanted.decided and not (wanted.since or wanted.until):
        indexes = ["time:decided"]
    elif wanted.author:
        indexes = [f"time:author:{wanted.author}", f"allowed:by:{author_bucket(wanted.author)}"]
    elif wanted.subreddit:
        indexes = [f"{index}:subreddit:{wanted.subreddit}" for index in indexes]
    elif wanted.label not in (None, NO_SIGNAL):
        indexes = [f"{index}:label:{wanted.label}" for index in indexes]
    elif wanted.action not in (None, "allow"):
        indexes = [f"time:action:{wanted.action}"]
    if wanted.decided or wanted.action not in (None, "allow") or wanted.label in SIX_WAY:
        indexes = indexes[:1]
    high = f"({wanted.until}" if wanted.until else "+"
    low = f"[{wanted.since}" if wanted.since else "-"
    entries = partial(_members, keys, indexes, low)
    return _page(keys, entries, wanted.includes, limit, _resume(after) or high)


def riskiest_first(
    keys: Keys, wanted: Selection, limit: int, after: str | None, *, grouped: bool = False
) -> Query[Page]:
    """The posts that are flagged or queued for review, and that no moderator has decided on.

    With `grouped`, a page has only the first post of each group of copies.
    """
    shown: dict[str, str] = {}

    def includes(verdict: Verdict) -> bool:
        if not wanted.includes(verdict):
            return False
        return (
            not (grouped and verdict.group)
            or shown.setdefault(verdict.group, verdict.id) == verdict.id
        )

    entries = yield from _queue_entries(keys, wanted)
    page = yield from _page(keys, entries, includes, limit, _resume(after) or "+")
    if shown:
        names = [[f"{shard}time:group:{group}"] for group in shown for shard in keys.shards]
        sizes = map(sum, batched((yield in_pipeline("zcard", names)), SHARDS))
        page.copies = {group: n for group, n in zip(shown, sizes, strict=True) if n > 1}
    return page


def head_of_queue(keys: Keys, count: int) -> Query[list[bytes]]:
    """Its first entries, each `URGENCY ID`."""
    return [entry.encode() for entry in (yield from _members(keys, ["queue"], "-", "+", count))]


def group_members(keys: Keys, group: str) -> Query[list[Verdict]]:
    """All the queued posts of a group."""
    return _whole(keys, f"time:group:{group}", lambda v: v.is_queued and v.group == group)


def copies_of(keys: Keys, post_id: str) -> Query[list[Verdict]]:
    """All the posts that a decision on this one has settled."""

    def is_copy(verdict: Verdict) -> bool:
        return any(match.kind == "copy" and match.entry == post_id for match in verdict.matches)

    return _whole(keys, f"time:copy-of:{post_id}", is_copy)


def _whole(keys: Keys, index: str, includes: Callable[[Verdict], bool]) -> Query[list[Verdict]]:
    verdicts, high = [], "+"
    while True:
        page = yield from _page(
            keys, partial(_members, keys, [index], "-"), includes, MAX_PAGE, high
        )
        verdicts += page.verdicts
        if not (high := _resume(page.next) or ""):
            return verdicts


def queue_length(keys: Keys, index: str = "queue") -> Query[int]:
    return sum((yield in_pipeline("zcard", [[shard + index] for shard in keys.shards])))


def count_queue(keys: Keys, wanted: Selection) -> Query[QueueSize]:
    queued = yield from queue_length(keys)
    if wanted.given <= {"subreddit"}:
        matching = yield from queue_length(keys, _queue_index(wanted))
        return QueueSize(queued=queued, matching=matching, is_exact=True)
    page = yield from riskiest_first(keys, wanted, MAX_PAGE, None)
    return QueueSize(queued=queued, matching=len(page.verdicts), is_exact=page.next is None)


def _queue_index(wanted: Selection) -> str:
    return f"queue:{wanted.subreddit}" if wanted.subreddit else "queue"


def _queue_entries(keys: Keys, wanted: Selection) -> Query[_Entries]:
    """An author's few posts are lost in a long queue, so they are taken from the author's index."""
    index = f"time:author:{wanted.author}"
    if not wanted.author or (yield from queue_length(keys, index)) > MAX_PAGE:
        return partial(_members, keys, [_queue_index(wanted)], "-")
    theirs = yield from _whole(keys, index, lambda verdict: verdict.is_queued)
    ordered = sorted((f"{verdict.urgency:.7f} {verdict.id}" for verdict in theirs), reverse=True)

    def read(high: str, count: int) -> Query[list[str]]:
        yield from ()
        return [entry for entry in ordered if high == "+" or entry < high[1:]][:count]

    return read


def _page(
    keys: Keys, read: _Entries, includes: Callable[[Verdict], bool], limit: int, high: str
) -> Query[Page]:
    if not 1 <= limit <= MAX_PAGE:
        raise FeedsiftError(f"`limit` must be from 1 to {MAX_PAGE}")
    verdicts: list[Verdict] = []
    examined, step = 0, limit
    while True:
        members = yield from read(high, step + 1)
        entries = [member.split(" ", 1) for member in members[:step]]
        texts = yield from get_outcomes([keys.verdict(post_id) for _, post_id in entries])
        for number, verdict in enumerate(map(parse_verdict, texts)):
            high = f"({members[number]}"
            if verdict and _is_current(entries[number][0], verdict) and includes(verdict):
                verdicts.append(verdict)
            if len(verdicts) == limit:
                return Page(verdicts=verdicts, next=_token(high) if members[number + 1 :] else None)
        if len(members) <= step:
            return Page(verdicts=verdicts, next=None)
        examined, step = examined + step, min(4 * step, MAX_PAGE)
        if examined >= _MAX_EXAMINED:
            return Page(verdicts=verdicts, next=_token(high))


def _members(keys: Keys, indexes: list[str], low: str, high: str, count: int) -> Query[list[str]]:
    """The first `count` members of these indexes, merged from all their shards.

    It first asks each shard for about twice its share, which is nearly always enough.
    """
    for share in (min(count, 2 * count // SHARDS + 6), count):
        ranges = [
            (shard + index, high, low, 0, share) for shard in keys.shards for index in indexes
        ]
        lists = yield in_pipeline("zrevrangebylex", ranges)
        # An entry that outlived its verdict can be in two indexes.
        merged = groupby(heapq.merge(*lists, reverse=True))
        first = [member for member, _ in islice(merged, count)]
        if not any(len(members) == share and members[-1] >= first[-1] for members in lists):
            break
    return [member.decode() for member in first]


def _is_current(order: str, verdict: Verdict) -> bool:
    """False for an index entry that an earlier, expired verdict of this post left behind."""
    in_queue = verdict.is_queued and order == f"{verdict.urgency:.7f}"
    is_decision = verdict.review is not None and order[:19] == sortable_time(verdict.review.at)[:19]
    return in_queue or is_decision or order == sortable_time(verdict.decided_at)


def _token(high: str) -> str:
    return base64.urlsafe_b64encode(high[1:].encode()).decode()


def _resume(after: str | None) -> str | None:
    try:
        return after and f"({base64.b64decode(after, b'-_', validate=True).decode()}"
    except (binascii.Error, ValueError):
        raise FeedsiftError("`after` must be the `next` of an earlier page") from None
