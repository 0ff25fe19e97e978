"""`feedsift demo`: the real commands, on the local stack, from a file of posts to a table."""

import json
import os
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from feedsift.cache.store import VerdictStore
from feedsift.client import Client
from feedsift.common.image_folder import find_image
from feedsift.common.terminal import progress_bars, say, warn
from feedsift.errors import BadPost, FeedsiftError
from feedsift.kafka.connection import translate_errors
from feedsift.kafka.reading import open_consumer, partitions_of
from feedsift.kafka.topics import ensure_topics
from feedsift.reading import read_posts
from feedsift.records.post import Deletion
from feedsift.records.verdict import Verdict
from feedsift.settings import Settings
from feedsift.stack.image_host import serve_images
from feedsift.stack.processes import Service, feedsift_command
from feedsift.stack.samples import SAMPLES
from feedsift.stack.services import Stack, local_stack

from .verdict_table import print_verdicts

_TABLE_ROWS = 20
_OWN_NAMES = {"posts_topic": "posts.demo", "banks_topic": "banks.demo", "group": "feedsift-demo"}


def run_demo(file: Path | None, images: Path | None, banks: list[Path], settings: Settings) -> bool:
    """Returns True if every line of the file was a post and got its verdict."""
    # The user's mapping and encoding are for the user's file.
    reading = settings if file else None
    if file is None:
        file, images = SAMPLES / "posts.jsonl", images or SAMPLES
        banks = banks or [SAMPLES / "bank.jsonl"]
    if not (banks and settings.matcher):
        banks, settings = [], settings.model_copy(update={"matcher": None})
    with local_stack(settings) as stack:
        # On the user's own Kafka, the demo must not take live posts away from their fleet.
        for name, value in _OWN_NAMES.items():
            if name not in settings.model_fields_set:
                stack.overrides[name] = value
        with closing(VerdictStore(stack.settings)) as store:
            store.ping()
        ensure_topics(stack.settings, stack.settings.posts_topic, stack.settings.verdicts_topic)

        for bank in banks:
            subprocess.run(feedsift_command("bank", "import", bank), env=os.environ | stack.env)
        host = stack.exits.enter_context(serve_images(images)) if images else ""
        posts = stack.folder / "posts.jsonl"
        live_ids, bad_lines = _copy_posts(file, posts, images, host, reading)
        if subprocess.run(
            feedsift_command("produce", posts),
            env=os.environ | stack.env | {"FEEDSIFT_ENCODING": "utf-8"},
        ).returncode:
            raise FeedsiftError("the posts could not be sent")
        seconds = _work_through(stack, host, len(live_ids))

        with Client(stack.settings.redis) as client:
            verdicts = [verdict for verdict in client.get_many(live_ids) if verdict]
        _report(verdicts, seconds, stack)
        if len(verdicts) < len(live_ids):
            warn(f"{len(live_ids) - len(verdicts)} posts went to `{settings.dead_topic}`.")
        return not bad_lines and len(verdicts) == len(live_ids)


def _copy_posts(
    source: Path, copy: Path, images: Path | None, host: str, settings: Settings | None
) -> tuple[list[str], int]:
    """Copies the posts, with their image URLs pointing at the demo's image host.

    Returns the ids of the posts that were not deleted, and the number of bad lines.
    """
    live: dict[str, bool] = {}
    bad_lines = 0
    with copy.open("wb") as file:
        for line, post in read_posts(source, settings, images):
            if isinstance(post, BadPost):
                warn(f"{source}, line {line}: {post}")
                bad_lines += 1
                continue
            live[post.id] = not isinstance(post, Deletion)
            if images and not isinstance(post, Deletion):
                url = f"http://{host}/{quote(post.id, safe='')}"
                post = replace(post, images=(url,) if find_image(images, post.id) else ())
            file.write(post.to_json() + b"\n")
    return [post_id for post_id, is_live in live.items() if is_live], bad_lines


def _work_through(stack: Stack, image_host: str, expected: int) -> float:
    """Runs a worker until it has committed every post. Returns the seconds from its start."""
    settings = stack.settings
    with (
        translate_errors(settings),
        closing(open_consumer(settings, group_id=settings.group)) as group,
        closing(open_consumer(settings)) as verdicts,
        progress_bars() as bars,
    ):
        partitions = partitions_of(group, settings.posts_topic)
        starts, ends = group.beginning_offsets(partitions), group.end_offsets(partitions)
        verdicts.assign(partitions_of(verdicts, settings.verdicts_topic))
        for partition, offset in verdicts.end_offsets(list(verdicts.assignment())).items():
            verdicts.seek(partition, offset)
        allowed = ",".join([*settings.image_allowed_hosts, image_host])
        started = time.monotonic()
        worker = stack.start_worker(
            stack.folder / "worker.log", FEEDSIFT_IMAGE_ALLOWED_HOSTS=allowed
        )
        bar, heard_at = bars.add_task("Verdicts", total=expected), started
        while any((group.committed(p) or starts[p]) < ends[p] for p in partitions):
            stack.check()
            time.sleep(0.25)
            if arrived := sum(map(len, verdicts.poll(20, 10_000).values())):
                bars.advance(bar, arrived)
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > settings.connect_seconds:
                _fail_if_waiting(worker)
        return heard_at - started


def _fail_if_waiting(worker: Service) -> None:
    """Ends the demo if the worker waits for a service, which it would do for ever."""
    assert worker.log
    with suppress(ValueError, IndexError):
        last = json.loads(worker.log.read_text().splitlines()[-1])
        if last["event"] == "waiting for a service":
            raise FeedsiftError(last["reason"])


def _report(verdicts: list[Verdict], seconds: float, stack: Stack) -> None:
    if len(verdicts) > _TABLE_ROWS:
        say(f"\nThe first {_TABLE_ROWS}:")
    print_verdicts((verdict.id, verdict) for verdict in verdicts[:_TABLE_ROWS])
    rate = f"{len(verdicts) / seconds:.1f}" if seconds else "0"
    print(f"{len(verdicts):,} verdicts in {seconds:.1f} s from the worker's start: {rate} posts/s")
    for field in ("action", "image"):
        counts = Counter(getattr(verdict, field) for verdict in verdicts).most_common()
        print(f"{field.title()}s: " + ", ".join(f"{count:,} {name}" for name, count in counts))
    if "triton" in stack.overrides:
        with build_opener(ProxyHandler({})).open(
            f"{stack.settings.triton}/v2/models/stats"
        ) as page:
            for model in json.load(page)["model_stats"]:
                if model["execution_count"] and not model["name"].endswith("_card"):
                    size = model["inference_count"] / model["execution_count"]
                    print(f"Triton ran {model['name']} in batches of {size:.1f} on average")
