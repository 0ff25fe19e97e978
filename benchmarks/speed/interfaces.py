"""The commands, as a user runs them, on a small and a large input."""

import os
import resource
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import orjson

from feedsift.stack.processes import LOOPBACK, feedsift_command, free_ports
from tests.support import servers

from .traffic import Traffic


def _run(*arguments: str | Path, env: dict[str, str], allowed: int = 0) -> dict[str, float]:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(feedsift_command(*arguments), env=os.environ | env, capture_output=True)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, allowed):
        raise RuntimeError(done.stderr.decode())
    return {"seconds": seconds, "cpu_seconds": sum(after[:2]) - sum(before[:2])}


def commands(traffic: Traffic, folder: Path, seed: int) -> Iterator[tuple[str, str, dict]]:
    def write(count: int) -> Path:
        examples = enumerate(traffic.draw(count, seed))
        lines = (orjson.dumps(replace(example.post, id=str(n))) for n, example in examples)
        (path := folder / "posts.jsonl").write_bytes(b"\n".join(lines))
        return path

    (port,) = free_ports(1)
    with servers.start_redis(folder) as redis, servers.start_tansu(folder, port, port):
        env = {"FEEDSIFT_REDIS": redis.url, "FEEDSIFT_KAFKA": f"{LOOPBACK}:{port}"}
        yield "commands", "--help", _run("--help", env=env)
        for count in (1, 10_000):
            ids = map(str, range(count))
            yield "commands", f"verdict, {count} ids", _run("verdict", *ids, env=env, allowed=1)
        for count in (10, 200_000):
            figures = _run("produce", write(count), env=env)
            figures["posts_per_cpu_second"] = count / figures["cpu_seconds"]
            yield "commands", f"produce, {count} posts", figures
    yield "commands", "demo, to its last verdict", _run("demo", env={})
    for count in (1, 400):
        (images := folder / f"images-{seed}-{count}").mkdir()
        for number, example in enumerate(traffic.draw(count, seed)):
            (images / f"{number}{example.image.suffix}").symlink_to(example.image.resolve())
        for command in ("classify", "demo"):
            figures = _run(command, write(count), "--images", images, env={})
            yield "commands", f"{command}, {count} posts", figures
