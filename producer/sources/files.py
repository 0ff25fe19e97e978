"""Posts from a file or standard input."""

import time
from pathlib import Path

from feedsift.common.terminal import progress_bars, say, warn
from feedsift.errors import BadPost
from feedsift.producer.outbox import Outbox
from feedsift.reading import read_posts
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings


class Pace:
    """Delays posts to `rate` a second, or to their own timestamps at `speed` times real time."""

    def __init__(self, rate: float | None, speed: float | None) -> None:
        self._rate = rate
        self._speed = speed
        self._next_slot = 0.0
        self._first: tuple[float, float] | None = None

    def wait_for(self, post: Post | Deletion) -> None:
        now = due = time.monotonic()
        if self._speed and isinstance(post, Post) and post.created_utc is not None:
            self._first = self._first or (now, post.created_utc)
            due = self._first[0] + (post.created_utc - self._first[1]) / self._speed
        if self._rate:
            # A little lateness is made up for, but a stall is not followed by a burst.
            due = max(due if due > now else now - 0.1, self._next_slot or now)
            self._next_slot = due + 1 / self._rate
        if due > now:
            time.sleep(due - now)


def send_file(path: Path, settings: Settings, pace: Pace) -> int:
    """Returns the number of bad lines. Each is named, and the others are sent."""
    bad = 0
    outbox = Outbox(settings)
    try:
        with outbox, progress_bars() as bars:
            for line, post in bars.track(read_posts(path, settings), description="Sending"):
                if isinstance(post, BadPost):
                    warn(f"{path}, line {line}: {post}")
                    bad += 1
                else:
                    pace.wait_for(post)
                    outbox.put(post)
    finally:
        skipped = f" Skipped {bad:,} bad lines." if bad else ""
        say(f"Sent {outbox.acknowledged:,} posts to `{settings.posts_topic}`.{skipped}")
    return bad
