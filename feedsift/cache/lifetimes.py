"""How long each verdict is kept."""

from datetime import UTC, datetime, timedelta

from feedsift.records.verdict import Verdict, sortable_time
from feedsift.settings import Settings


def is_short_lived(verdict: Verdict, settings: Settings) -> bool:
    """Whether it is kept for only `allowed_ttl_seconds`, if its post has never had a decision.

    A copy of a dismissed post is not, since an undo must bring it back to the queue.
    """
    is_plain = verdict.action == "allow" and verdict.decided_by not in ("moderator", "copy")
    return is_plain and settings.allowed_ttl_seconds < settings.ttl_seconds


class Lifetimes:
    """The two lifetimes in seconds, and for each the time before which verdicts have expired."""

    def __init__(self, settings: Settings) -> None:
        self.now = datetime.now(UTC)
        self.ttl = settings.ttl_seconds
        self.allowed_ttl = min(settings.allowed_ttl_seconds, self.ttl)
        self.expired = sortable_time(self.now - timedelta(seconds=self.ttl))
        self.expired_second = int(self.now.timestamp()) - self.ttl
        self.allowed_expired = sortable_time(self.now - timedelta(seconds=self.allowed_ttl))
