"""python -m benchmarks.memory POSTS: Redis's memory after a week at 100 posts a second.

It stores one part in `scale` of that week, in as much fewer buckets and subreddits, so that each is
as full as it would be. POSTS is a file of posts with a `title` and a `subreddit`.
"""

from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from redis import Redis

from feedsift import Client
from feedsift.cache import keys
from feedsift.cache.sizing import bytes_needed
from feedsift.cache.store import VerdictStore
from feedsift.settings import Settings
from tests.support.servers import start_redis

from .posts import Posts
from .timing import report

RATE = 100
# An eighth of the remembered revisions have expired, and wait for a write to find them.
REVISIONS_PER_LIVE_ONE = 8 / 7


def main(
    file: Path,
    scale: int = 128,
    share_accused: float = 0.03,
    share_with_body: float = 0,
    allowed_ttl_seconds: int = Settings.model_fields["allowed_ttl_seconds"].default,
) -> None:
    keys.BUCKETS //= scale
    posts, total = Posts(file, share_with_body, scale), 0
    with TemporaryDirectory() as folder, start_redis(Path(folder)) as server:
        settings = Settings(redis=server.url, allowed_ttl_seconds=allowed_ttl_seconds)
        store, raw = VerdictStore(settings), Redis.from_url(server.url)
        week, day = settings.ttl_seconds, settings.allowed_ttl_seconds
        remembered = week * REVISIONS_PER_LIVE_ONE - day if day < week else 0
        # Each kind's action, its age, and how many seconds of the whole stream it amounts to.
        kinds = {
            "flagged or queued": ("review", 0, week * share_accused),
            "allowed, of which only the revision is left": (
                "allow",
                day,
                remembered * (1 - share_accused),
            ),
            "allowed": ("allow", 0, day * (1 - share_accused)),
        }
        empty = raw.info()
        for name, (action, age, seconds) in kinds.items():
            if count := round(RATE * seconds / scale):
                before = raw.info()["used_memory"]
                for some in batched(range(count), 200):
                    store.write([posts.verdict(action, age) for _ in some], "restore")
                total += (used := raw.info()["used_memory"] - before)
                print(f"{count:,} {name}: {used / count:,.0f} bytes each", flush=True)
        resident = raw.info()["used_memory_rss"] - empty["used_memory_rss"]
        print(f"In all: {total * scale / 1e9:.1f} GB, and {resident * scale / 1e9:.1f} resident")
        client = Client(settings=settings)
        report("One author's posts", lambda: client.list(author=posts.post().author), 100)
        accused = round(1000 * share_accused)
        sample = [posts.verdict("review" if n < accused else "allow") for n in range(1000)]
        print(f"`doctor` estimates {bytes_needed(settings, RATE, sample) / 1e9:.1f} GB")


if __name__ == "__main__":
    typer.run(main)
