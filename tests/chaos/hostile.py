"""Measures what slow hosts and memory-hungry images do to a worker with default settings."""

import io
import time

import numpy as np
from PIL import Image

from tests.support import pictures
from tests.support.network import ImageHost
from tests.support.rig import eventually, wait_for_log
from tests.support.usage import PeakMemory

SLOW_PATHS = {"8 s late": "image/0?delay=8&n={}", "trickling": "trickle/16000000?n={}"}


def run_slow_hosts(make_rig, rate, seconds, backlog):
    """Gives the latency of the other posts, a tenth of which have a large image."""
    noise = np.random.default_rng(0).integers(0, 255, (700, 900, 3), np.uint8)
    Image.fromarray(noise).save(large := io.BytesIO(), "JPEG", quality=95)
    cases = {f"{name}, a tenth of the posts": (path, 0) for name, path in SLOW_PATHS.items()}
    cases |= {f"{name}, {backlog:,} ahead": (path, backlog) for name, path in SLOW_PATHS.items()}
    for name, (path, ahead) in {"no slow host": ("image/0?n={}", 0), **cases}.items():
        with ImageHost() as slow, make_rig(slow) as rig:
            rig.host.bodies["large"] = large.getvalue()
            wait_for_log(worker := rig.worker(), '"assigned"')
            with PeakMemory(worker) as memory:
                figures = _latencies(rig, slow.url(path), ahead, rate, seconds)
            yield name, figures | {"peak_mib": memory.mebibytes}


def _latencies(rig, slow_url, ahead, rate, seconds):
    def slow_post(number):
        return rig.post(f"slow{number}", image_url=slow_url.format(number))

    def other_post(number):
        return rig.post(f"p{number}", image=f"image/{0 if number % 10 > 1 else 'large'}?n={number}")

    for start in range(0, ahead, 500):
        rig.send(*(slow_post(-1 - n) for n in range(start, start + 500)))
    sent_at, per_tick, started = {}, rate // 10, time.time()
    for tick in range(10 * seconds):
        time.sleep(max(0, started + tick / 10 - time.time()))
        numbers = range(tick * per_tick, (tick + 1) * per_tick)
        sent_at |= {f"p{n}": time.time() for n in numbers if n % 10}
        rig.send(*(other_post(n) if n % 10 else slow_post(n) for n in numbers))
    eventually(lambda: all(rig.store.read([*sent_at])), 900)
    verdicts = rig.client.get_many(sent_at)
    waits = [verdict.decided_at.timestamp() - sent_at[verdict.id] for verdict in verdicts]
    return {
        "p99_seconds": round(float(np.quantile(waits, 0.99)), 2),
        "without_their_image": sum(verdict.image != "used" for verdict in verdicts),
    }


def run_hungry_images(rig, copies):
    """Sends each kind of the largest images that are allowed, all at once."""
    files = {name.replace(" ", "-"): make() for name, make in pictures.LARGEST.items()}
    files |= {"refused-webp": pictures.blank_webp(7070), "phone-jpeg": pictures.phone_jpeg()}
    # Padding makes each file as large as a download may be.
    rig.host.bodies |= {name: data.ljust(15 * 2**20, b"\0") for name, data in files.items()}
    posts = [rig.post(f"{k}.{n}", image=f"image/{k}?n={n}") for n in range(copies) for k in files]
    wait_for_log(worker := rig.worker(), '"assigned"')
    with PeakMemory(worker) as memory:
        rig.send(*posts)
        eventually(lambda: rig.committed() == len(posts), 900)
    worker.check()
    found = {k: sorted({rig.cached(f"{k}.{n}")["image"] for n in range(copies)}) for k in files}
    return {"peak_mib": memory.mebibytes, "images": found}
