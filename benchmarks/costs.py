"""CPU time for each post in a worker and in Triton, with the default model, for sizing a fleet.

Give it a Fakeddit folder with `with_images.tsv`. It needs Linux.
"""

import os
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import typer

from feedsift import Client
from feedsift.broker import Sender, ensure_topics, lag_of, post_message
from feedsift.posts import Post
from feedsift.reading import read_posts
from feedsift.settings import load_settings
from feedsift.stack.image_host import serve_images
from feedsift.stack.processes import Service
from feedsift.stack.services import Stack, local_stack


def cpu_seconds(service: Service) -> float:
    """Of the process and its children, which share its session."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[3]) == service.process.pid:
            ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(name: str, posts: list[Post], stack: Stack) -> None:
    settings, before = stack.settings, list(map(cpu_seconds, stack.services))
    started = time.monotonic()
    with closing(Sender(settings)) as sender:
        sender.send([post_message(settings, post) for post in posts])
    while lag_of(settings):
        stack.check()
        time.sleep(0.5)
    seconds = time.monotonic() - started
    verdicts = Client(settings=settings).get_many(post.id for post in posts)
    used = sum(verdict.image == "used" for verdict in verdicts) / len(posts)
    print(f"{name}: {len(posts) / seconds:.1f} posts a second, image used for {used:.0%}")
    for service, earlier in zip(stack.services, before, strict=True):
        each = (cpu_seconds(service) - earlier) / len(posts)
        print(f"  {service.name}: {1000 * each:.2f} ms a post", flush=True)


def main(fakeddit: Path, model: str = "default", titles: int = 3000, images: int = 400):
    with (
        local_stack(load_settings(model=model)) as stack,
        serve_images(fakeddit / "images") as host,
    ):
        ensure_topics(stack.settings, stack.settings.posts_topic)
        stack.start_worker(stack.folder / "worker.log", FEEDSIFT_IMAGE_ALLOWED_HOSTS=host)
        rows = read_posts(fakeddit / "multimodal_validate.tsv")
        bare = [replace(post, image_url=None) for _, post in islice(rows, titles + 20)]
        rows = read_posts(fakeddit / "with_images.tsv")
        pictured = [
            replace(post, image_url=f"http://{host}/{post.id}") for _, post in islice(rows, images)
        ]
        for name, posts in (
            ("warm-up", bare[:20]),
            ("titles", bare[20:]),
            ("with images", pictured),
        ):
            if posts:
                measure(name, posts, stack)


if __name__ == "__main__":
    typer.run(main)
