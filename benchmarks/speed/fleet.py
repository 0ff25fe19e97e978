"""The whole stream with the default model, for fleets of several sizes. Made for a GPU."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .contenders import worker
from .rig import Rig, Run

_WORKERS = (1, 4, 8)
# Every size of fleet can share these equally.
PARTITIONS = 24
_LATENCY_SECONDS = 4
_SAMPLE_GPU = "nvidia-smi -i 0 --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 100"


def by_size(rig: Rig, device: str, seed: int, posts_each: int) -> Iterator[tuple[str, str, dict]]:
    for workers in _WORKERS:
        name, count = f"{workers} workers", posts_each * workers
        with rig.fleet(worker, workers, timely=True) as run:
            posts = rig.traffic.posts(count, seed, rig.host)
            backlog = _throughput(partial(run, posts, 0), device)
            yield f"fleet on {device}", name, backlog
            rate = backlog["posts_per_second"] / 2
            posts = rig.traffic.posts(int(rate * _LATENCY_SECONDS), -2 - seed, rig.host)
            p50, p99 = 1000 * np.quantile(run(posts, rate).latencies, [0.5, 0.99])
            yield f"fleet on {device}, half load", name, {"p50_ms": p50, "p99_ms": p99}
            posts = rig.traffic.posts(count, seed + 10**6, rig.host)
            titles = [replace(post, images=()) for post in posts]
            figures = _throughput(partial(run, titles, 0), device)
            yield f"fleet on {device}, titles alone", name, figures


def _throughput(timed: Callable[[], Run], device: str) -> dict[str, float]:
    run, busy = _with_gpu_samples(timed) if device == "cuda" else (timed(), [0])
    return {
        "posts_per_second": run.posts_per_second,
        "gpu_busy_percent": np.median(busy),
        "images_used": np.mean([b'"image":"used"' in text for text in run.texts]),
        **{f"{group}_cpu_ms": spent for group, spent in run.cpu_ms.items()},
    }


def _with_gpu_samples(timed: Callable[[], Run]) -> tuple[Run, list[int]]:
    """A sample is the share of a moment in which any kernel was running."""
    with subprocess.Popen(_SAMPLE_GPU.split(), stdout=subprocess.PIPE) as sampler:
        try:
            run = timed()
        finally:
            sampler.terminate()
        return run, [*map(int, sampler.communicate()[0].split())]
