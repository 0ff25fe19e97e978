"""A fleet with everything that it depends on, and the faults that can befall it."""

import contextlib
import itertools
import json
import random
import re
import signal
import sys
import time

from kafka.admin import ConfigResource
from redis import Redis

from feedsift.kafka.connection import open_admin
from feedsift.stack.processes import accepts
from feedsift.stack.triton import is_ready
from tests.support import servers
from tests.support.faulty import MAIN, crash_in
from tests.support.network import ImageHost, Proxy
from tests.support.pictures import blank_webp
from tests.support.rig import Rig, eventually

from .audit import audit

# A worker that calls a record finished as soon as it has read it.
COMMITS_EARLY = """
from feedsift.worker.consuming.offsets import OffsetTracker
OffsetTracker.committable = property(lambda tracker: tracker._next)
"""
# A broker of yours advertises its own address, so workers reach it through a proxy that can be cut.
THROUGH_PROXY = """
import kafka
for client in (kafka.KafkaConsumer, kafka.KafkaProducer, kafka.KafkaAdminClient):
    client.DEFAULT_CONFIG["proxy_url"] = "http://127.0.0.1:{port}"
"""
OUTAGE_SECONDS = 4


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, repository, seed, *, commits_early=False):
        super().__init__()
        enter = self.enter_context
        self.chance, self.repository = random.Random(seed), repository
        program = crash_in("parse", "crash") + COMMITS_EARLY * commits_early
        if servers.OWN_KAFKA:
            kafka, self.proxy = servers.OWN_KAFKA, enter(Proxy(target=None))
            program += THROUGH_PROXY.format(port=self.proxy.port)
        else:
            kafka, self.proxy = enter(servers.evicting_broker(folder))
        self.redis = enter(servers.ReplicatedRedis(folder / "redis", "--appendonly", "yes"))
        self.triton = enter(servers.start_triton(repository, folder))
        self.host, self.stalling_host = enter(ImageHost()), enter(ImageHost())
        self.rig = enter(
            Rig(
                folder,
                self.host,
                kafka=kafka,
                redis=self.redis.url,
                triton=self.triton.url,
                partitions=6,
                image_deadline_seconds=3,
                image_allowed_hosts=f"{self.host.address},{self.stalling_host.address}",
            )
        )
        self._command = [sys.executable, "-P", "-c", program + MAIN, "worker"]
        # The records in the posts topic, and for each topic those that it held before a deletion.
        self.sent, self._deleted = 0, {"posts": [], "verdicts": []}
        self._extra_ids = itertools.count()
        self.workers = []
        for _ in range(3):
            self.add_worker()

    def send(self, records):
        for some in itertools.batched(records, 300, strict=False):
            self.rig.send(*some)
            self.sent += len(some)

    def catch_up(self, what="catching up"):
        eventually(lambda: self.rig.committed() == self.sent, 300, what)

    def audit(self):
        names = {"kafka", "redis", "posts_topic", "verdicts_topic", "dead_topic", "redis_prefix"}
        return audit(self._deleted, **self.rig.settings.model_dump(include=names))

    def _send_extra(self, count, image_url=None, prefix="extra"):
        ids = [f"{prefix}{next(self._extra_ids)}" for _ in range(count)]
        self.send(self.rig.post(i, image_url=image_url and f"{image_url}&id={i}") for i in ids)

    def add_worker(self):
        self.workers.append(self.rig.start(self._command))

    def remove_worker(self):
        # If its leader leaves during a rebalance, tansu never chooses another, whatever the client.
        eventually(self._is_balanced, what="the end of the rebalance")
        self.workers.pop(self.chance.randrange(len(self.workers))).stop()

    def _is_balanced(self):
        logs = (worker.log.read_text() for worker in self.workers)
        shares = [re.findall(r'"partitions": (.*), "event": "assigned"', log)[-1:] for log in logs]
        owned = [partition for share in shares for each in share for partition in json.loads(each)]
        return all(shares) and sorted(owned) == [*range(self.rig.settings.partitions)]

    def kill_worker(self):
        self.workers.pop(self.chance.randrange(len(self.workers))).stop(signal.SIGKILL)
        self.add_worker()

    def freeze_worker(self):
        process = self.chance.choice(self.workers).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(self.rig.settings.session_seconds + OUTAGE_SECONDS)
        process.send_signal(signal.SIGCONT)

    def restart_triton(self):
        self.triton.stop(signal.SIGKILL)
        servers.restart(self.triton, lambda: is_ready(self.triton.ports.http))

    def reload_model(self):
        def loads():
            return self.triton.log.read_text().count("successfully loaded 'tiny_")

        before = loads()
        for graph in self.repository.glob("tiny_*/*/model.onnx"):
            graph.touch()
        eventually(lambda: loads() >= before + 2, what="the reload")

    def restart_redis(self):
        (master := self.redis.master).stop(signal.SIGKILL)
        time.sleep(OUTAGE_SECONDS)
        servers.restart(master, lambda: accepts(master.port))

    def fail_over_redis(self):
        self.redis.fail_over()

    def fill_redis(self):
        client = Redis.from_url(self.redis.url)
        client.config_set("maxmemory", client.info("memory")["used_memory"] // 2)
        time.sleep(OUTAGE_SECONDS)
        client.config_set("maxmemory", 0)

    def cut_broker(self):
        self.proxy.cut()
        time.sleep(2 * OUTAGE_SECONDS)
        self.proxy.restore()

    def stall_images(self):
        self.stalling_host.stalled = True
        time.sleep(3 * OUTAGE_SECONDS)
        self.stalling_host.stalled = False

    def trickle_images(self):
        self._send_extra(150, self.stalling_host.url("trickle/16000000?"))

    def delay_images(self):
        self._send_extra(600, self.stalling_host.url("image/0?delay=2"))

    def send_hungry_images(self):
        for side in (3900, 7070):
            self.host.bodies[f"webp{side}"] = blank_webp(side)
            self._send_extra(6, self.host.url(f"image/webp{side}?"))

    def send_crashing_posts(self):
        self._send_extra(20, prefix="crash")

    def recreate_posts_topic(self):
        """While the workers wait for images. Those posts may be lost with the topic."""
        # This makes all workers leave at once, which tansu cannot take; see `remove_worker`.
        others = 0 if servers.OWN_KAFKA else len(self.workers) - 1
        self.catch_up()
        for _ in range(others):
            self.remove_worker()
        eventually(self._is_balanced, what="the end of the rebalance")
        self._deleted["posts"] += self.rig.records("posts")
        self.stalling_host.stalled = True
        self._send_extra(600, self.stalling_host.url("image/0?"))
        eventually(lambda: self.stalling_host.active)
        with self._until_assigned_again():
            self.rig.recreate_topic("posts")
            self.sent, self.stalling_host.stalled = 0, False
        for _ in range(others):
            self.add_worker()

    @contextlib.contextmanager
    def _until_assigned_again(self):
        log = self.workers[0].log
        before = log.read_text().count('"assigned"')
        yield
        eventually(lambda: log.read_text().count('"assigned"') > before, what="an assignment")

    def delete_verdicts_topic(self):
        self.catch_up()
        self._deleted["verdicts"] += self.rig.records("verdicts")
        with open_admin(self.rig.settings) as admin:
            admin.delete_topics([self.rig.settings.verdicts_topic])

    def shrink_verdicts_topic(self):
        self.catch_up()
        limit = {"max.message.bytes": "10000"}
        with open_admin(self.rig.settings) as admin:
            admin.alter_configs([ConfigResource("TOPIC", self.rig.settings.verdicts_topic, limit)])


FAULTS = (
    Fleet.kill_worker,
    Fleet.freeze_worker,
    Fleet.add_worker,
    Fleet.remove_worker,
    Fleet.restart_triton,
    Fleet.reload_model,
    Fleet.restart_redis,
    Fleet.fill_redis,
    Fleet.cut_broker,
    Fleet.stall_images,
    Fleet.fail_over_redis,
    Fleet.trickle_images,
    Fleet.delay_images,
    Fleet.send_hungry_images,
    Fleet.send_crashing_posts,
    Fleet.recreate_posts_topic,
)
if servers.OWN_KAFKA:
    # tansu takes writes for a deleted topic, and of any size.
    FAULTS += (Fleet.delete_verdicts_topic, Fleet.shrink_verdicts_topic)
