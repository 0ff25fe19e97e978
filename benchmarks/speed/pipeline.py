"""The pipeline with a near-free model: against its peers, its limit, and more of itself."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from feedsift.images.preparation import prepare_image

from .contenders import peer, worker
from .rig import Contender, Rig, Run
from .traffic import no_delay, web_delay

# `make bench PART=tuning` tries others. A peer's queue may hold a whole run: deeper was faster.
_FOR_A_BACKLOG = {
    "arroyo": {"threads": 64, "pending": 6000, "batch": 32, "batch_seconds": 0.1, "linger_ms": 50},
    "quix": {"threads": 64, "pending": 6000, "batch": 32, "batch_seconds": 12, "linger_ms": 50},
}
_AS_A_PAIR = _FOR_A_BACKLOG | {"quix": _FOR_A_BACKLOG["quix"] | {"batch_seconds": 8}}
_FOR_AN_ANSWER = {
    name: {"threads": 8, "pending": 2000, "batch": 32, "batch_seconds": 0.01, "linger_ms": 1}
    for name in _FOR_A_BACKLOG
}
_WITH_NO_DELAY = {
    name: _FOR_A_BACKLOG[name] | {"threads": threads, "pending": 500, "batch_seconds": 0.25}
    for name, threads in (("arroyo", 8), ("quix", 3))
}
_LATENCY_SECONDS = 8


def _contenders(peers: Path, tunings: dict) -> dict[str, Contender]:
    return {"feedsift": worker} | {name: peer(name, peers, **t) for name, t in tunings.items()}


def _throughput(run: Run) -> dict[str, float]:
    return {
        "posts_per_second": run.posts_per_second,
        "cpu_ms": run.cpu_ms["consumers"],
        "servers_cpu_ms": run.cpu_ms["triton"] + run.cpu_ms["rest"],
        "peak_mb": run.peak_mb,
    }


def _latency(rig: Rig, contender: Contender, rate: float, seed: int) -> dict[str, float]:
    posts = rig.traffic.posts(int(rate * _LATENCY_SECONDS), seed, rig.host)
    # Without the last posts, which arroyo holds for a second because none follow them.
    latencies = rig.run(contender, posts, rate=rate).latencies[: -int(rate / 2)]
    p50, p99 = 1000 * np.quantile(latencies, [0.5, 0.99])
    return {"posts_per_second": rate, "p50_ms": p50, "p99_ms": p99}


def _decoding_ms(rig: Rig, count: int, seed: int) -> float:
    files = [example.image.read_bytes() for example in rig.traffic.draw(count, seed)]
    started = time.process_time()
    for data in files:
        prepare_image(data, rig.image_size)
    return 1000 * (time.process_time() - started) / count


def against_peers(rig: Rig, peers: Path, seed: int, count: int) -> Iterator[tuple[str, str, dict]]:
    posts = rig.traffic.posts(count, seed, rig.host, web_delay)
    for name, contender in _contenders(peers, _FOR_A_BACKLOG).items():
        yield "web delay", name, _throughput(rig.run(contender, posts))
    # One feedsift worker uses both cores, which takes two consumers of a peer.
    for name, tuning in _AS_A_PAIR.items():
        run = rig.run(peer(name, peers, **tuning), posts, processes=2)
        yield "web delay", f"{name}, two consumers", _throughput(run)
    yield "no delay", "decoding alone", {"cpu_ms": _decoding_ms(rig, count // 2, seed)}
    quick, halves = _contenders(peers, _FOR_AN_ANSWER), {}
    for name, contender in _contenders(peers, _WITH_NO_DELAY).items():
        run = rig.run(contender, rig.traffic.posts(count // 2, seed, rig.host, no_delay))
        yield "no delay", name, _throughput(run)
        halves[name] = run.posts_per_second / 2
        yield "half load", name, _latency(rig, quick[name], halves[name], seed)
    for name in _FOR_AN_ANSWER:
        figures = _latency(rig, quick[name], halves["feedsift"], seed)
        yield "half load", f"{name}, at feedsift's rate", figures


def scaling(rig: Rig, seed: int) -> Iterator[tuple[str, str, dict]]:
    """An image takes about 3 s, so that two cores are enough for four workers."""
    for workers in (1, 2, 4):
        posts = rig.traffic.posts(1000 * workers, seed, rig.host, lambda c: c.uniform(2, 4))
        run = rig.run(worker, posts, processes=workers)
        yield "scaling", f"{workers} workers", {"posts_per_second": run.steady_posts_per_second}


def _changes(chosen: dict) -> list[dict]:
    threads, seconds = chosen["threads"], chosen["batch_seconds"]
    return [
        {},
        {"pending": 2000},
        {"batch": 64},
        {"threads": threads // 2},
        {"threads": threads * 2},
        {"batch_seconds": seconds / 2},
        {"batch_seconds": seconds * 2},
    ]


def tuning(rig: Rig, peers: Path, seed: int, count: int) -> Iterator[tuple[str, str, dict]]:
    posts = rig.traffic.posts(count, seed, rig.host, web_delay)
    for processes, tunings in ((1, _FOR_A_BACKLOG), (2, _AS_A_PAIR)):
        for name, chosen in tunings.items():
            for change in _changes(chosen):
                run = rig.run(peer(name, peers, **chosen | change), posts, processes=processes)
                yield (
                    f"tuning, web delay, {processes} at once",
                    f"{name} {change}",
                    _throughput(run),
                )
    posts = rig.traffic.posts(count // 2, seed, rig.host, no_delay)
    for name, change in product(
        _WITH_NO_DELAY, [{"threads": 3}, {"threads": 8}, {"pending": 3000}]
    ):
        contender = peer(name, peers, **_WITH_NO_DELAY[name] | change)
        yield "tuning, no delay", f"{name} {change}", _throughput(rig.run(contender, posts))
    for name, seconds in product(_FOR_AN_ANSWER, (0.005, 0.02)):
        contender = peer(name, peers, **_FOR_AN_ANSWER[name] | {"batch_seconds": seconds})
        yield "tuning, half load", f"{name} {seconds} s", _latency(rig, contender, 200, seed)
