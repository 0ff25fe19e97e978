"""A fleet with everything that it depends on, and the faults that can befall it."""

import contextlib
import random
import signal
import sys
import time

from redis import Redis

from feedsift.stack.processes import accepts, feedsift_command
from feedsift.stack.triton import is_ready
from tests.support import servers
from tests.support.network import ImageHost
from tests.support.rig import Rig, eventually

from .audit import audit

# A worker that calls a record finished as soon as it has read it.
COMMITS_EARLY = (
    "from feedsift.worker.consuming.offsets import OffsetTracker;"
    "OffsetTracker.committable = property(lambda tracker: tracker._next);"
    "from feedsift.commands.main import main; main()"
)
OUTAGE_SECONDS = 4


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, repository, seed, *, commits_early=False):
        super().__init__()
        enter = self.enter_context
        self.chance, self.repository = random.Random(seed), repository
        kafka, self.proxy = enter(servers.evicting_broker(folder))
        durable = ("--appendonly", "yes")
        self.redis = enter(servers.start_redis(folder / "redis", *durable))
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
        early = [sys.executable, "-c", COMMITS_EARLY, "worker"]
        self._command = early if commits_early else feedsift_command("worker")
        self.workers = []
        for _ in range(3):
            self.add_worker()

    def audit(self):
        names = {"kafka", "redis", "posts_topic", "verdicts_topic", "dead_topic", "redis_prefix"}
        return audit(**self.rig.settings.model_dump(include=names))

    def add_worker(self):
        self.workers.append(self.rig.start(self._command))

    def remove_worker(self):
        self.workers.pop(self.chance.randrange(len(self.workers))).stop()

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
        self.redis.stop(signal.SIGKILL)
        time.sleep(OUTAGE_SECONDS)
        servers.restart(self.redis, lambda: accepts(self.redis.port))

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
)
