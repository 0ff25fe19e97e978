"""Posts from a file or standard input."""

from pathlib import Path

from feedsift.errors import BadPost
from feedsift.rows import read_posts
from feedsift.settings import Settings
from feedsift.terminal import progress_bars, say, warn

from .outbox import Outbox


def send_file(path: Path, settings: Settings) -> int:
    """Returns the number of bad lines. Each is named, and the others are sent."""
    bad = 0
    outbox = Outbox(settings)
    try:
        with outbox, progress_bars() as bars:
            for line, post in bars.track(read_posts(path), description="Sending"):
                if isinstance(post, BadPost):
                    warn(f"{path}, line {line}: {post}")
                    bad += 1
                else:
                    outbox.put(post)
    finally:
        skipped = f" Skipped {bad:,} bad lines." if bad else ""
        say(f"Sent {outbox.acknowledged:,} posts to `{settings.posts_topic}`.{skipped}")
    return bad
