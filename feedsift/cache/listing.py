"""Pages of verdicts from the indexes. A page costs the same however many verdicts there are."""

import base64
import binascii
import heapq
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from pydantic import BaseModel

from ..errors import FeedsiftError
from ..labels import SIX_WAY
from ..reddit import bare_subreddit
from ..verdicts import Action, Verdict, parse_verdict, sortable_time
from .keys import SHARDS, subreddit_key
from .store import VerdictStore

MAX_PAGE = 1000
# Filters that no one index covers are applied to what it lists, but only so far in one call.
_MAX_EXAMINED = 5000


class Page(BaseModel):
    """Pass `next` as `after` to go on. It is None at the end; a short page is not the end."""

    verdicts: list[Verdict]
    next: str | None


@dataclass(frozen=True)
class Filter:
    action: Action | None = None
    label: str | None = None
    subreddit: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        allowed = {"action": ("allow", "review", "flag"), "label": (*SIX_WAY, "unsure")}
        for name, values in allowed.items():
            if getattr(self, name) not in (None, *values):
                raise FeedsiftError(f"`{name}` must be one of {', '.join(values)}")

    @property
    def community(self) -> str:
        return subreddit_key(bare_subreddit(self.subreddit or ""))

    def accepts(self, verdict: Verdict) -> bool:
        when = sortable_time(verdict.decided_at)
        return (
            self.action in (None, verdict.action)
            and self.label in (None, verdict.label)
            and self.community in ("", subreddit_key(verdict.post.subreddit or ""))
            and (self.since is None or when >= sortable_time(self.since))
            and (self.until is None or when < sortable_time(self.until))
        )


def newest_first(store: VerdictStore, wanted: Filter, limit: int, after: str | None) -> Page:
    index = "time"
    if wanted.community:
        index = f"time:subreddit:{wanted.community}"
    elif wanted.label not in (None, "true"):
        index = f"time:label:{wanted.label}"
    elif wanted.action not in (None, "allow"):
        index = f"time:action:{wanted.action}"
    high = f"({sortable_time(wanted.until)}" if wanted.until else "+"
    low = f"[{sortable_time(wanted.since)}" if wanted.since else "-"
    return _page(store, index, wanted, limit, _resume(after) or high, low)


def riskiest_first(store: VerdictStore, wanted: Filter, limit: int, after: str | None) -> Page:
    """Those that are flagged or queued for review, and that no moderator has decided on."""
    index = f"queue:{wanted.community}" if wanted.community else "queue"
    return _page(store, index, wanted, limit, _resume(after) or "+", "-")


def queue_length(store: VerdictStore) -> int:
    with store.connected() as client:
        pipeline = client.pipeline(transaction=False)
        for shard in store.keys.shards:
            pipeline.zcard(f"{shard}queue")
        return sum(pipeline.execute())


def _page(store: VerdictStore, index: str, wanted: Filter, limit: int, high: str, low: str) -> Page:
    if not 1 <= limit <= MAX_PAGE:
        raise FeedsiftError(f"`limit` must be from 1 to {MAX_PAGE}")
    verdicts: list[Verdict] = []
    examined, step = 0, limit
    while True:
        members = _members(store, index, high, low, step + 1)
        entries = [member.split(" ", 1) for member in members[:step]]
        for number, text in enumerate(store.read([post_id for _, post_id in entries])):
            high = f"({members[number]}"
            verdict = parse_verdict(text)
            if verdict and _is_current(entries[number][0], verdict) and wanted.accepts(verdict):
                verdicts.append(verdict)
            if len(verdicts) == limit:
                return Page(verdicts=verdicts, next=_token(high) if members[number + 1 :] else None)
        if len(members) <= step:
            return Page(verdicts=verdicts, next=None)
        examined, step = examined + step, min(4 * step, MAX_PAGE)
        if examined >= _MAX_EXAMINED:
            return Page(verdicts=verdicts, next=_token(high))


def _members(store: VerdictStore, index: str, high: str, low: str, count: int) -> list[str]:
    """The first `count` of all shards together. Twice a shard's fair share is mostly enough."""
    for share in (min(count, 2 * count // SHARDS + 6), count):
        with store.connected() as client:
            pipeline = client.pipeline(transaction=False)
            for shard in store.keys.shards:
                pipeline.zrevrangebylex(shard + index, high, low, 0, share)
            lists = pipeline.execute()
        first = list(islice(heapq.merge(*lists, reverse=True), count))
        if not any(len(members) == share and members[-1] >= first[-1] for members in lists):
            break
    return [member.decode() for member in first]


def _is_current(order: str, verdict: Verdict) -> bool:
    """An entry can outlast a verdict that expired, and then meet the post's next one."""
    queued = verdict.action != "allow" and verdict.review is None
    return order == sortable_time(verdict.decided_at) or (queued and order == f"{verdict.risk:.7f}")


def _token(high: str) -> str:
    return base64.urlsafe_b64encode(high[1:].encode()).decode()


def _resume(after: str | None) -> str | None:
    try:
        return after and f"({base64.b64decode(after, b'-_', validate=True).decode()}"
    except (binascii.Error, ValueError):
        raise FeedsiftError("`after` must be the `next` of an earlier page") from None
