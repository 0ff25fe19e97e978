"""The filters that every way of listing verdicts takes."""

from datetime import datetime
from typing import TypedDict, get_args

from feedsift.errors import FeedsiftError
from feedsift.records.labels import NO_SIGNAL, SIX_WAY, UNSURE
from feedsift.records.reddit_names import bare_subreddit
from feedsift.records.verdict import Action, Verdict, sortable_time

from .keys import subreddit_key

_CHOICES = {"action": get_args(Action), "label": (*SIX_WAY, NO_SIGNAL, UNSURE)}


class Filters(TypedDict, total=False):
    """`since` and `until` bound `decided_at`. A time with no zone is UTC."""

    action: Action | None
    label: str | None
    subreddit: str | None
    author: str | None
    # True selects the posts that a moderator has decided on, the latest decision first.
    decided: bool | None
    since: datetime | None
    until: datetime | None


class Selection:
    """Filters that have been checked, in the spelling of the indexes."""

    def __init__(self, filters: Filters) -> None:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(f"there is no filter `{min(unknown)}`")
        for name, choices in _CHOICES.items():
            if filters.get(name) not in (None, *choices):
                raise FeedsiftError(f"`{name}` must be one of {', '.join(choices)}")
        self.given = {name for name, value in filters.items() if value is not None}
        self.action, self.label = filters.get("action"), filters.get("label")
        self.subreddit = subreddit_key(bare_subreddit(filters.get("subreddit") or ""))
        self.author = filters.get("author") or None
        self.decided = filters.get("decided")
        self.since, self.until = (
            sortable_time(moment) if moment else None
            for moment in (filters.get("since"), filters.get("until"))
        )

    def had(self, action: str, label: str, subreddit: str) -> bool:
        """Whether it may have included an earlier verdict, of which only this much is known."""
        is_here = self.subreddit in ("", subreddit_key(subreddit))
        return is_here and self.action in (None, action) and self.label in (None, label)

    def includes(self, verdict: Verdict) -> bool:
        when = sortable_time(verdict.decided_at)
        return (
            self.action in (None, verdict.action)
            and self.label in (None, verdict.label)
            and self.subreddit in ("", subreddit_key(verdict.post.subreddit or ""))
            and self.author in (None, verdict.post.author)
            and self.decided in (None, verdict.review is not None)
            and (self.since is None or when >= self.since)
            and (self.until is None or when < self.until)
        )
