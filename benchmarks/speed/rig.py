"""The servers that every contender shares, and one timed run of posts through them."""

import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from feedsift.inference.repository import Repository
from feedsift.kafka.topics import ensure_topics
from feedsift.records.post import Post
from feedsift.records.verdict import Verdict, parse_verdict
from feedsift.settings import Settings
from feedsift.stack import triton
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from feedsift.stack.triton_install import install_triton
from tests.support import servers
from tests.support.usage import cpu_seconds, megabytes

from .stream import Stream
from .traffic import Traffic

_WARM_UP_SEED = 0


@contextmanager
def serving(settings: Settings, folder: Path) -> Iterator[tuple[Service, str]]:
    """Triton with `settings.model`, and its address."""
    ports = triton.Ports(*free_ports(3))
    installation, log = install_triton(settings), folder / "triton.log"
    with triton.start_triton(installation, settings, ports, log, only=[settings.model]) as server:
        card = Repository(settings.repository).require(settings.model)
        triton.wait_for_models(server, ports.http, [card])
        yield server, f"{LOOPBACK}:{ports.http}"


@dataclass
class Run:
    # Times in seconds, sorted; and each post's wait for its verdict.
    arrivals: np.ndarray
    latencies: np.ndarray
    cpu_ms: dict[str, float]
    peak_mb: float
    texts: list[bytes]

    @property
    def verdicts(self) -> list[Verdict]:
        return list(map(parse_verdict, self.texts))

    @property
    def posts_per_second(self) -> float:
        """From sending a backlog to its last verdict."""
        return len(self.latencies) / self.latencies.max()

    @property
    def steady_posts_per_second(self) -> float:
        """Between the first and the last tenth. It would flatter one that writes in bursts."""
        start, end = np.quantile(self.arrivals, [0.1, 0.9])
        return 0.8 * len(self.arrivals) / (end - start)


# Starts one consumer process, given the settings, the image host and a file for its log.
Contender = Callable[[Settings, str, Path], Service]


class Rig:
    def __init__(self, settings: Settings, traffic: Traffic, folder: Path) -> None:
        self._settings, self.traffic, self._folder = settings, traffic, folder
        self.image_size = Repository(settings.repository).require(settings.model).image_size

    def __enter__(self) -> "Rig":
        with ExitStack() as exits:
            self._triton, address = exits.enter_context(serving(self._settings, self._folder))
            (port,) = free_ports(1)
            command = [sys.executable, "-P", Path(__file__).with_name("image_host.py")]
            command += [self.traffic.images, str(port)]
            host = exits.enter_context(Service("image host", command, self._folder / "host.log"))
            self._host, self.host = servers.listening(host, port), f"{LOOPBACK}:{port}"
            self._settings = self._settings.model_copy(update={"triton": address})
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def run(
        self, contender: Contender, posts: list[Post], *, processes: int = 1, rate: float = 0
    ) -> Run:
        """Sends the posts at `rate`, or else all at once, to consumers that are warmed up."""
        with self.fleet(contender, processes, timely=bool(rate)) as run:
            return run(posts, rate)

    @contextmanager
    def fleet(
        self, contender: Contender, processes: int, *, timely: bool
    ) -> Iterator[Callable[[list[Post], float], Run]]:
        """Gives a function that times posts at a rate, for several runs on the same consumers."""
        with ExitStack() as exits:
            settings, others = self._fresh_sinks(exits, timely=timely)
            log = self._folder / "consumer.log"
            fleet = [
                exits.enter_context(contender(settings, self.host, log)) for _ in range(processes)
            ]
            stream = exits.enter_context(closing(Stream(settings, fleet)))
            stream.send(self.traffic.posts(16, _WARM_UP_SEED, self.host))
            if processes > 1:
                # The first to join did those alone. The others need time to get partitions.
                time.sleep(6)
                stream.send(self.traffic.posts(24 * processes, _WARM_UP_SEED - 1, self.host))
            groups = {"consumers": fleet, "triton": [self._triton], "rest": [self._host, *others]}
            yield partial(_timed, stream, groups)

    def _fresh_sinks(self, exits: ExitStack, *, timely: bool) -> tuple[Settings, list[Service]]:
        name, (port,) = uuid.uuid4().hex[:8], free_ports(1)
        started = [exits.enter_context(servers.start_redis(self._folder / name))]
        if not servers.OWN_KAFKA:
            started.append(exits.enter_context(servers.start_tansu(self._folder, port, port)))
        values = {
            "kafka": servers.OWN_KAFKA or f"{LOOPBACK}:{port}",
            "redis": started[0].url,
            **{key: f"{key}-{name}" for key in ("posts_topic", "verdicts_topic", "group")},
        }
        if not servers.OWN_KAFKA:
            # tansu lets a first member wait for half of this.
            values["session_seconds"] = 6
        if timely and not servers.OWN_KAFKA:
            # Unlike Kafka, tansu sleeps through half of this wait before it looks again.
            values["kafka_fetch_wait_seconds"] = 0.01
        settings = self._settings.model_copy(update=values)
        ensure_topics(settings, settings.posts_topic, settings.verdicts_topic)
        return settings, started


def _timed(stream: Stream, groups: dict[str, list[Service]], posts: list[Post], rate: float) -> Run:
    before = {name: sum(map(cpu_seconds, group)) for name, group in groups.items()}
    sent, arrived, texts = stream.send(posts, rate)
    if any(b'"image":"unavailable"' in text for text in texts):
        raise RuntimeError("an image was given up, so the run would count less work")
    return Run(
        arrivals=np.sort(arrived),
        latencies=arrived - sent,
        cpu_ms={
            name: 1000 * (sum(map(cpu_seconds, group)) - before[name]) / len(posts)
            for name, group in groups.items()
        },
        peak_mb=sum(megabytes(service, "VmHWM") for service in groups["consumers"]),
        texts=texts,
    )
