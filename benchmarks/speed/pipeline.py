"""The pipeline with a near-free model: against its peers, its limit, and more of itself."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from feedsift.images.preparation import prepare_image
from feedsift.records.post import Post

from .contenders import PEERS, peer, worker
from .rig import Contender, Rig, Run
from .traffic import no_delay, web_delay

Rows = Iterator[tuple[str, str, dict]]

# `make bench PART=tuning` tries others.
_IN_BULK = {"batch": 32, "batch_seconds": 0.1, "linger_ms": 50}
_FOR_AN_ANSWER = {
    name: {"threads": 8, "pending": 2000, "batch": 32, "batch_seconds": 0.01, "linger_ms": 1}
    for name in PEERS
}
_WITH_NO_DELAY = {
    name: _IN_BULK | {"threads": threads, "pending": 500, "batch_seconds": 0.25}
    for name, threads in (("arroyo", 8), ("quix", 3))
}
_DECODED_ALONE = 2000
_USUAL_CPU_MS = 3.6
# Decoding releases the GIL.
_CORES_OF_A_CONSUMER = 4 / 3


@dataclass(frozen=True)
class Sizes:
    backlog: int
    # How many consumers of a peer share that backlog. Each number is a run of its own.
    consumers: list[int]
    # For the runs that wait for no host, and for a lone consumer's CPU time.
    short_backlog: int
    latency_seconds: float


def against_peers(rig: Rig, peers: Path, seed: int, sizes: Sizes) -> Rows:
    """Every contender's figures, and then feedsift's beside those of the best peer at each."""
    figures: dict[str, dict[str, dict]] = {"web delay": {}, "no delay": {}, "half load": {}}

    def noted(rows: Rows) -> Rows:
        for comparison, name, row in rows:
            figures[comparison][name] = row
            yield comparison, name, row

    def best(comparison: str, figure: str, choose=min) -> float:
        return choose(row[figure] for n, row in figures[comparison].items() if n != "feedsift")

    def ratio(comparison: str, figure: str, choose=min) -> float:
        return figures[comparison]["feedsift"][figure] / best(comparison, figure, choose)

    yield from noted(_with_slow_hosts(rig, peers, seed, sizes))
    yield "no delay", "decoding alone", {"cpu_ms": _decoding_ms(rig, _DECODED_ALONE, seed)}
    posts = rig.traffic.posts(sizes.short_backlog, seed, rig.host, no_delay)
    yield from noted(
        ("no delay", name, _throughput(rig.run(contender, posts, processes=count)))
        for name, contender, count in _contenders(peers, _WITH_NO_DELAY)
    )
    rate = best("no delay", "posts_per_second", max) / 2
    posts = rig.traffic.posts(int(rate * sizes.latency_seconds), seed, rig.host, no_delay)
    yield from noted(
        ("half load", name, _latency(rig, contender, count, posts, rate))
        for name, contender, count in _contenders(peers, _FOR_AN_ANSWER)
    )
    summary = {
        "cpu_ratio": ratio("web delay", "cpu_ms"),
        "cpu_ratio_with_no_delay": ratio("no delay", "cpu_ms"),
        "rate_ratio": ratio("web delay", "posts_per_second", max),
        "p99_ms": figures["half load"]["feedsift"]["p99_ms"],
        "best_peer_p99_ms": best("half load", "p99_ms"),
    }
    yield "against the best peer", "feedsift", summary


def _with_slow_hosts(rig: Rig, peers: Path, seed: int, sizes: Sizes) -> Rows:
    posts = rig.traffic.posts(sizes.backlog, seed, rig.host, web_delay)
    yield "web delay", "feedsift", _throughput(rig.run(worker, posts))
    few = posts[: sizes.short_backlog]
    for name in PEERS:
        # A lone consumer is slower than several, but may take less CPU time.
        alone = _alone(rig, peers, name, few)
        yield "web delay", f"1 {name}, {len(few):,} posts", _throughput(alone)
        for count in sizes.consumers:
            chosen = _for_a_backlog(name, len(posts), count, sum(alone.cpu_ms.values()))
            run = rig.run(peer(name, peers, **chosen), posts, processes=count)
            yield "web delay", f"{count} {name}", _throughput(run)


def _alone(rig: Rig, peers: Path, name: str, posts: list[Post]) -> Run:
    return rig.run(peer(name, peers, **_for_a_backlog(name, len(posts), 1, _USUAL_CPU_MS)), posts)


def _for_a_backlog(name: str, posts: int, consumers: int, cpu_ms: float) -> dict[str, float]:
    """A peer may queue the whole run. `cpu_ms` is what a post takes of it and of the servers."""
    tuning = _IN_BULK | {"threads": 64, "pending": posts}
    if name == "quix":
        # Each commit waits for the slowest image. So it makes one: when it has read all posts, and
        # before it runs out of work.
        cores = min(len(os.sched_getaffinity(0)), _CORES_OF_A_CONSUMER * consumers)
        tuning["batch_seconds"] = 0.75 * posts * cpu_ms / 1000 / cores
    return tuning


def _contenders(peers: Path, tunings: dict) -> Iterator[tuple[str, Contender, int]]:
    """One feedsift worker, which uses several cores, and each peer as one consumer and as two."""
    yield "feedsift", worker, 1
    for (name, tuning), count in product(tunings.items(), (1, 2)):
        yield f"{count} {name}", peer(name, peers, **tuning), count


def _throughput(run: Run) -> dict[str, float]:
    return {
        "posts_per_second": run.posts_per_second,
        "cpu_ms": run.cpu_ms["consumers"],
        "servers_cpu_ms": run.cpu_ms["triton"] + run.cpu_ms["rest"],
        # A contender that leaves cores idle waits for something, and may be badly tuned.
        "busy_cores": run.posts_per_second * sum(run.cpu_ms.values()) / 1000,
        "peak_mb": run.peak_mb,
    }


def _latency(
    rig: Rig, contender: Contender, processes: int, posts: list[Post], rate: float
) -> dict[str, float]:
    run = rig.run(contender, posts, processes=processes, rate=rate)
    # Without the last posts, which arroyo holds for a second because none follow them.
    p50, p99 = 1000 * np.quantile(run.latencies[: -int(rate / 2)], [0.5, 0.99])
    return {"posts_per_second": rate, "p50_ms": p50, "p99_ms": p99}


def _decoding_ms(rig: Rig, count: int, seed: int) -> float:
    seconds = 0.0
    for example in rig.traffic.draw(count, seed):
        data, started = example.image.read_bytes(), time.process_time()
        prepare_image(data, rig.image_size)
        seconds += time.process_time() - started
    return 1000 * seconds / count


def scaling(rig: Rig, seed: int) -> Rows:
    """An image takes about 3 s, so that two cores are enough for four workers."""
    for workers in (1, 2, 4):
        posts = rig.traffic.posts(1000 * workers, seed, rig.host, lambda c: c.uniform(2, 4))
        run = rig.run(worker, posts, processes=workers)
        yield "scaling", f"{workers} workers", {"posts_per_second": run.steady_posts_per_second}


def _changes(chosen: dict) -> dict[str, dict]:
    threads, seconds = chosen["threads"], chosen["batch_seconds"]
    return {
        "as chosen": {},
        "a queue of 2,000": {"pending": 2000},
        "batches of 64": {"batch": 64},
        "half the threads": {"threads": threads // 2},
        "twice the threads": {"threads": threads * 2},
        "half the wait": {"batch_seconds": seconds / 2},
        "twice the wait": {"batch_seconds": seconds * 2},
    }


def tuning(rig: Rig, peers: Path, seed: int, sizes: Sizes) -> Rows:
    posts = rig.traffic.posts(sizes.backlog, seed, rig.host, web_delay)
    for name in PEERS:
        cpu_ms = sum(_alone(rig, peers, name, posts[: sizes.short_backlog]).cpu_ms.values())
        for count in sizes.consumers:
            chosen = _for_a_backlog(name, len(posts), count, cpu_ms)
            for label, change in _changes(chosen).items():
                run = rig.run(peer(name, peers, **chosen | change), posts, processes=count)
                yield "tuning, web delay", f"{count} {name}, {label}", _throughput(run)
    posts = rig.traffic.posts(sizes.short_backlog, seed, rig.host, no_delay)
    for name, change in product(PEERS, [{"threads": 3}, {"threads": 8}, {"pending": 3000}]):
        contender = peer(name, peers, **_WITH_NO_DELAY[name] | change)
        yield "tuning, no delay", f"{name} {change}", _throughput(rig.run(contender, posts))
    rate = 300
    posts = rig.traffic.posts(int(rate * sizes.latency_seconds), seed, rig.host, no_delay)
    for name, count, seconds in product(PEERS, (1, 2), (0.005, 0.01, 0.02)):
        contender = peer(name, peers, **_FOR_AN_ANSWER[name] | {"batch_seconds": seconds})
        figures = _latency(rig, contender, count, posts, rate)
        yield "tuning, half load", f"{count} {name}, {seconds} s", figures
