"""Real models on a CPU: through a worker and Triton, against eager PyTorch on one thread."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from feedsift.models.checkpoint import Checkpoint

from .contenders import worker
from .eager import Eager
from .rig import Rig, Run

_EAGER_BATCH = 8
_PLAIN_TITLE = "Look at what I found on my way home"


def _served(run: Run) -> dict[str, float]:
    """The worker's time counts too, although PyTorch is handed prepared tensors."""
    return {
        "posts_per_cpu_second": 1000 / (run.cpu_ms["consumers"] + run.cpu_ms["triton"]),
        "posts_per_second": run.posts_per_second,
        "triton_cpu_ms": run.cpu_ms["triton"],
        "worker_cpu_ms": run.cpu_ms["consumers"],
        "images_used": np.mean([verdict.image == "used" for verdict in run.verdicts]),
    }


def _timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, dict[str, float]]:
    started = time.process_time()
    classes = work()
    return classes, {"posts_per_cpu_second": len(classes) / (time.process_time() - started)}


def against_eager(
    rig: Rig, name: str, checkpoint: Checkpoint, seed: int, count: int
) -> Iterator[tuple[str, str, dict]]:
    torch.set_num_threads(1)
    eager, known = Eager(checkpoint), rig.traffic.examples
    examples = random.Random(seed).sample(known * -(-count // len(known)), count)
    prepared = eager.prepare(examples)
    eager.top_classes(prepared[:2], _EAGER_BATCH)
    run = rig.run(worker, rig.traffic.posts_of(examples, seed, rig.host))
    expected, figures = _timed(lambda: eager.top_classes(prepared, _EAGER_BATCH))
    found = np.array([[*verdict.scores.values()] for verdict in run.verdicts]).argmax(1)
    agreement = {"same_top_class": np.mean(found == expected)}
    yield name, "feedsift", _served(run) | (agreement if checkpoint.header.trained_on else {})
    yield name, "eager, dynamic padding", figures
    _, figures = _timed(lambda: eager.top_classes(prepared[: 2 * _EAGER_BATCH], _EAGER_BATCH, 128))
    yield name, "eager, 128 tokens", figures


def default_model(rig: Rig, seed: int, count: int) -> Iterator[tuple[str, str, dict]]:
    posts = rig.traffic.posts(count, seed, rig.host)
    yield "default", "feedsift", _served(rig.run(worker, posts))
    titles = [replace(post, images=()) for post in rig.traffic.posts(4 * count, seed, "")]
    yield "default, titles alone", "feedsift", _served(rig.run(worker, titles))


def viral_pictures(rig: Rig, seed: int) -> Iterator[tuple[str, str, dict]]:
    """Each picture comes once, and then 20 times more under new ids and URLs.

    The title is too plain to settle a post, so every one needs its picture.
    """
    examples = random.Random(seed).sample(known := rig.traffic.examples, min(len(known), 20))
    examples = [e._replace(post=replace(e.post, title=_PLAIN_TITLE)) for e in examples]
    with rig.fleet(worker, 1, timely=False) as run:
        for name, repeats in (("first", 1), ("next 20", 20)):
            posts = rig.traffic.posts_of(examples * repeats, seed + repeats * 10**6, rig.host)
            # The host adds a URL's query to the file, and a repost has the same bytes.
            posts = [replace(p, images=(p.images[0].replace("?", "#"),)) for p in posts]
            yield "posts of a viral picture", name, _served(run(posts, 0))
