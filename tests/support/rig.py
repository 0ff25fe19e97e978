"""One deployment under test: its own topics, keys and group, driven by the real commands."""

import contextlib
import functools
import json
import os
import subprocess
import time
import uuid
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from feedsift import Client
from feedsift.cache.store import VerdictStore
from feedsift.kafka.connection import client_options, open_admin
from feedsift.kafka.messages import Message
from feedsift.kafka.reading import open_consumer, partitions_of
from feedsift.kafka.sending import Sender
from feedsift.kafka.topics import describe_topic, ensure_topics
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, Service, feedsift_command, free_ports

from . import tiny
from .servers import CACHE, listening
from .topics import read_all


def eventually(condition, seconds=90, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} did not come true in {seconds} s"
        time.sleep(0.1)
    return result


def run(*arguments, env=None, **options):
    command = feedsift_command(*map(str, arguments))
    env = {**os.environ, **(env or {})}
    return subprocess.run(command, env=env, capture_output=True, text=True, **options)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def as_env(values):
    return {
        f"FEEDSIFT_{name.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
        for name, value in values.items()
    }


class Rig(contextlib.ExitStack):
    def __init__(self, folder, host, **values):
        super().__init__()
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.folder, self.host = folder, host
        self.values = {
            "posts_topic": f"{name}-posts",
            "verdicts_topic": f"{name}-verdicts",
            "dead_topic": f"{name}-dead",
            "reviews_topic": f"{name}-reviews",
            "banks_topic": f"{name}-banks",
            "group": name,
            "redis_prefix": name,
            "partitions": 3,
            "model": "tiny",
            "precision": "f32",
            "cache_dir": CACHE,
            "connect_seconds": 3,
            "session_seconds": 6,
            "image_allowed_hosts": host.address,
            **values,
        }
        self.settings = settings = Settings(**self.values)
        topics = settings.posts_topic, settings.verdicts_topic, settings.dead_topic
        ensure_topics(settings, *topics)
        self.store = self.enter_context(contextlib.closing(VerdictStore(settings)))
        self.client = self.enter_context(Client(settings=settings))
        self._sender = self.enter_context(contextlib.closing(Sender(settings)))

    def run(self, *arguments, input=None, **changes):
        return run(*arguments, env=as_env(self.values | changes), input=input)

    def start(self, command, **changes):
        log = self.folder / f"{uuid.uuid4().hex[:8]}.log"
        env = as_env(self.values | changes)
        return self.enter_context(Service("feedsift", command, log, env, grace_seconds=5))

    def worker(self, *flags, **changes):
        return self.start(feedsift_command("worker", *flags), **changes)

    def console(self, **changes):
        """Starts one, and gives its address."""
        (port,) = free_ports(1)
        listening(self.start(feedsift_command("console", "--port", str(port)), **changes), port)
        return f"http://{LOOPBACK}:{port}"

    def post(self, post_id, animal=0, image="image/0", **fields):
        url = image and self.host.url(image)
        return {
            "id": post_id,
            "title": f"my old {tiny.ANIMALS[animal]}",
            "image_url": url,
            **fields,
        }

    def send(self, *posts):
        """Each is a post, or a key with a raw value."""
        pairs = [p if isinstance(p, tuple) else (p["id"], json.dumps(p).encode()) for p in posts]
        topic = self.settings.posts_topic
        self._sender.send([Message(topic, key and key.encode(), v) for key, v in pairs])

    def recreate_topic(self, topic):
        name = getattr(self.settings, f"{topic}_topic")
        with open_admin(self.settings) as admin:
            before = describe_topic(admin, name)["topic_id"]
            admin.delete_topics([name])
            eventually(lambda: (describe_topic(admin, name) or {}).get("topic_id") != before)
        ensure_topics(self.settings, name)
        # Its sequence numbers belong to the old topic.
        self._sender.close()

    def cached(self, post_id):
        (text,) = self.store.read([post_id])
        return text and json.loads(text)

    def verdict(self, post_id):
        return eventually(lambda: self.cached(post_id), what=f"a verdict for {post_id}")

    def records(self, topic):
        name = getattr(self.settings, f"{topic}_topic")
        return list(read_all(name, **client_options(self.settings)))

    def published(self):
        return [json.loads(record.value) for record in self.records("verdicts")]

    def dead_letters(self):
        return json_lines(self.run("dead-letters", "list").stdout)

    def committed(self):
        """The sum of the group's offsets."""
        return sum(self.committed_by_partition().values())

    def committed_by_partition(self):
        partitions = partitions_of(self._group, self.settings.posts_topic)
        return {partition: self._group.committed(partition) or 0 for partition in partitions}

    @functools.cached_property
    def _group(self):
        consumer = open_consumer(self.settings, group_id=self.settings.group)
        return self.enter_context(contextlib.closing(consumer))

    def wait_for_commits(self, count):
        eventually(lambda: self.committed() == count, what=f"{count} commits")


def wait_for_log(service, text, times=1):
    service.wait_until(lambda: service.log.read_text().count(text) >= times, 90)


def metric(port, name):
    """The sum over its labels."""
    families = text_string_to_metric_families(
        urlopen(f"http://{LOOPBACK}:{port}/metrics").read().decode()
    )
    return sum(s.value for family in families for s in family.samples if s.name == name)
