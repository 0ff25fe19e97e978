"""What reading the cache costs with ten thousand verdicts stored, and with a million."""

import random
import statistics
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from redis import Redis

from feedsift import Client
from feedsift.cache.store import VerdictStore
from feedsift.records.labels import SIX_WAY
from feedsift.records.verdict import JudgedPost, Verdict
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, accepts, free_ports
from feedsift.stack.services import start_redis

chance = random.Random(0)


def typical_verdict(number: int) -> Verdict:
    action = chance.choices(["allow", "review", "flag"], [90, 8, 2])[0]
    subreddit = f"community{int(chance.paretovariate(0.5)) % 2000}"
    post = JudgedPost(
        title="A title of the length that titles on Reddit usually have",
        image_url=f"https://preview.redd.it/{number:013x}.jpg?width=320&crop=smart&auto=webp&s={number:040x}",
        subreddit=subreddit,
        permalink=f"/r/{subreddit}/comments/{number:07x}/a_title_of_the_length_that_titles_on_reddit/",
        created_utc=time.time() // 1,
    )
    return Verdict(
        id=f"{number:07x}",
        revision=(int(1000 * time.time()), number),
        model="default-v1-0a1b2c3d",
        decided_at=datetime.now(UTC),
        post=post,
        scores={name: round(chance.random() / 3, 7) for name in SIX_WAY},
        risk=round(chance.random(), 7),
        action=action,
        label="true" if action == "allow" else chance.choice(SIX_WAY[1:]),
        image="used",
    )


def measure(store: VerdictStore, client: Client, raw: Redis, stored: int) -> None:
    def bare(ids: list[str]) -> None:
        pipeline = raw.pipeline(transaction=False)
        for key in keys:
            pipeline.get(key)
        pipeline.execute()

    calls = {
        "one lookup": lambda ids: client.get(ids[0]),
        "a page of the queue": lambda ids: client.queue(),
        "100 lookups": client.get_many,
        "100 in bare pipelined redis-py": bare,
    }
    seconds = {name: [] for name in calls}
    for _ in range(300):
        for name, call in calls.items():
            ids = [f"{chance.randrange(stored):07x}" for _ in range(100)]
            keys = list(map(store.keys.verdict, ids))
            started = time.perf_counter()
            call(ids)
            seconds[name].append(time.perf_counter() - started)
    print(f"{stored:,} verdicts, {raw.info()['used_memory'] / stored:.0f} bytes each")
    for name, times in seconds.items():
        print(f"  {name}: {1000 * statistics.median(times):.3f} ms", flush=True)


def main(most: int = 1_000_000):
    (port,) = free_ports(1)
    with TemporaryDirectory() as folder, start_redis(port, Path(folder)) as server:
        server.wait_until(lambda: accepts(port))
        settings = Settings(redis=f"redis://{LOOPBACK}:{port}")
        store, client = VerdictStore(settings), Client(settings=settings)
        for end in range(1000, most + 1, 1000):
            store.write([typical_verdict(number) for number in range(end - 1000, end)])
            if end in (10_000, most):
                measure(store, client, Redis(LOOPBACK, port), end)


if __name__ == "__main__":
    typer.run(main)
