"""python -m benchmarks.queries POSTS: reading and deciding, with few posts queued and with many.

POSTS is a file of posts with a `title` and a `subreddit`.
"""

import random
import shutil
import time
from functools import partial
from pathlib import Path

import requests
import typer
from playwright.sync_api import sync_playwright

from feedsift.stack.processes import LOOPBACK, Service, feedsift_command, free_ports
from tests.support.rig import Rig
from tests.support.servers import listening
from tests.support.usage import cpu_seconds

from .posts import Posts
from .timing import deployment, report

_DECISIONS = 20
# A console goes on looking for a decided post's copies for six seconds.
_AFTER_DECISIONS_SECONDS = 15


def through_client(rig: Rig, ids: list[str]) -> None:
    def bare() -> None:
        with rig.store.connected() as redis:
            pipeline = redis.pipeline(transaction=False)
            for post_id in random.sample(ids, 100):
                pipeline.get(rig.store.keys.verdict(post_id))
            pipeline.execute()

    report("Client, one lookup", lambda: rig.client.get(random.choice(ids)), 300)
    report("Client, 100 lookups", lambda: rig.client.get_many(random.sample(ids, 100)), 300)
    report("The same in bare redis-py", bare, 300)
    report("Client, a page of the queue", rig.client.queue, 300)
    report("Client, a page of all verdicts", rig.client.list, 300)
    report("verdict --queue", lambda: rig.run("verdict", "--queue").check_returncode(), 5)


def through_console(rig: Rig, console: Service) -> None:
    url, session = f"http://{LOOPBACK}:{console.port}", requests.Session()
    post = rig.client.queue(limit=1000).verdicts[-1].post

    def call(method: str, path: str, body: object = None) -> None:
        session.request(method, f"{url}/api/{path}", json=body).raise_for_status()

    for query in ("", f"subreddit={post.subreddit}", "label=satire", f"author={post.author}"):
        for path in (f"queue?grouped=true&{query}", f"queue-size?{query}"):
            report(f"GET {path}", partial(call, "GET", path), 20)
    report("GET overview", partial(call, "GET", "overview"), 20)

    before, queued = cpu_seconds(console), rig.client.queue(limit=_DECISIONS).verdicts
    confirm = {"decision": "confirm"}
    report("PUT reviews", lambda: call("PUT", f"reviews/{queued.pop().id}", confirm), _DECISIONS)
    time.sleep(_AFTER_DECISIONS_SECONDS)
    print(f"  The console's CPU for each: {(cpu_seconds(console) - before) / _DECISIONS:.2f} s")

    if chromium := shutil.which("chromium"):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            is_open = partial(page.wait_for_selector, "#queue [aria-current]")
            report("The page, until a post is open", lambda: (page.goto(url), is_open()), 5)


def main(file: Path, most: int = 1_000_000) -> None:
    posts, (port,) = Posts(file), free_ports(1)
    with deployment() as rig:
        rig.store.write(allowed := [posts.verdict("allow") for _ in range(10_000)])
        console = listening(rig.start(feedsift_command("console", "--port", str(port))), port)
        for queued in range(1000, most + 1, 1000):
            rig.store.write([posts.verdict("review") for _ in range(1000)])
            if queued in (10_000, most):
                print(f"{queued:,} posts queued")
                through_client(rig, [verdict.id for verdict in allowed])
                through_console(rig, console)


if __name__ == "__main__":
    typer.run(main)
