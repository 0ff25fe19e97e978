"""Long runs: many worker starts in a row, and memory under a backlog of slow images."""

import io
import signal
import time

import numpy as np
from PIL import Image

from feedsift.stack.processes import free_ports
from tests.support.rig import eventually, metric
from tests.support.usage import megabytes


def run_starts(rig, count):
    """Each start joins a group that is at work, and must judge a post on its own partitions."""
    (port,) = free_ports(1)
    resident, seconds, sent = rig.worker(), [], 0
    for _ in range(count):
        started, worker = time.monotonic(), rig.worker(health_port=port)
        worker.wait_until(lambda w=worker: '"assigned"' in w.log.read_text(), 60)
        rig.send(*(rig.post(f"p{sent + n}", image=None) for n in range(40)))
        sent += 40
        eventually(lambda: metric(port, "feedsift_verdicts_total"), what="the newcomer's verdict")
        seconds.append(time.monotonic() - started)
        rig.wait_for_commits(sent)
        worker.process.send_signal(signal.SIGTERM)
        assert worker.process.wait(60) == 0, worker.log.read_text()
    logs = "".join(path.read_text() for path in rig.folder.glob("*.log"))
    resident.check()
    return {
        "starts": len(seconds),
        "stalled": logs.count("no assignment"),
        "consumers_replaced": logs.count("the consumer failed"),
        "median_seconds_to_first_verdict": round(float(np.median(seconds)), 1),
        "slowest_seconds": round(max(seconds), 1),
    }


def run_soak(rig, minutes, backlog):
    """Photos of mixed sizes, each a second late, behind a backlog that never empties."""
    for name, size in (("small", (640, 480)), ("large", (3000, 2000))):
        noise = np.random.default_rng(0).integers(0, 255, (size[1] // 4, size[0] // 4, 3), np.uint8)
        Image.fromarray(noise).resize(size).save(file := io.BytesIO(), "JPEG")
        rig.host.bodies[name] = file.getvalue()
    for start in range(0, backlog, 250):
        numbers = range(start, start + 250)
        paths = (f"image/{'small' if n % 20 else 'large'}?delay=1&n={n}" for n in numbers)
        rig.send(*(rig.post(f"p{n}", image=path) for n, path in zip(numbers, paths, strict=True)))
    worker, each_minute = rig.worker(), []
    for _ in range(minutes):
        time.sleep(60)
        worker.check()
        each_minute.append(round(megabytes(worker, "VmRSS")))
    return {
        "megabytes_each_minute": each_minute,
        "peak_megabytes": round(megabytes(worker, "VmHWM")),
        "posts": rig.committed(),
        "backlog": backlog,
    }
