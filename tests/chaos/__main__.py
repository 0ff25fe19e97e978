import contextlib
import json
import os
import tempfile
from pathlib import Path

import typer

from feedsift.stack.processes import interruptible
from tests.support import servers
from tests.support.network import ImageHost
from tests.support.rig import Rig

from . import endurance, hostile
from .audit import FAILURES
from .fleet import FAULTS
from .run import run_chaos

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@contextlib.contextmanager
def tiny_model():
    from tests.support.models import Workshop

    with interruptible(), tempfile.TemporaryDirectory(prefix="feedsift-chaos-") as name:
        for setting in [key for key in os.environ if key.startswith("FEEDSIFT_")]:
            del os.environ[setting]
        os.environ["FEEDSIFT_CACHE_DIR"] = name
        workshop = Workshop(Path(name))
        workshop.export(workshop.train("tiny", "mbert"), "tiny")
        yield Path(name), workshop.repository


@contextlib.contextmanager
def rig_maker(evicting):
    """Gives a function that makes a rig on these servers. It may take one more image host."""
    with tiny_model() as (folder, repository), contextlib.ExitStack() as stack:
        enter = stack.enter_context
        kafka = (
            enter(servers.evicting_broker(folder))[0]
            if evicting
            else enter(servers.everyday_broker(folder))
        )
        redis = enter(servers.start_redis(folder)).url
        triton = enter(servers.start_triton(repository, folder)).url
        values = {"kafka": servers.OWN_KAFKA or kafka, "redis": redis, "triton": triton}
        if not evicting and not servers.OWN_KAFKA:
            values["kafka_idle_seconds"] = 0.05
        host = enter(ImageHost())

        def make(other_host=host):
            allowed = f"{host.address},{other_host.address}"
            return Rig(
                folder,
                host,
                partitions=4,
                connect_seconds=10,
                image_allowed_hosts=allowed,
                **values,
            )

        yield make


@app.command()
def faults(posts: int = 50_000, rounds: int = 2, seed: int = 1, commits_early: bool = False):
    """Every fault, `rounds` times. The exit status is 1 if the audit finds anything."""
    with tiny_model() as (folder, repository):
        options = {"posts": posts, "seed": seed, "commits_early": commits_early}
        result = run_chaos(folder, repository, faults=FAULTS * rounds, **options)
    print(json.dumps(result))
    raise typer.Exit(any(result[name] for name in FAILURES))


@app.command()
def starts(count: int = 200):
    """Starts and stops a worker beside one that keeps running."""
    with rig_maker(evicting=False) as make, make() as rig:
        result = endurance.run_starts(rig, count)
    print(json.dumps(result))
    raise typer.Exit(bool(result["stalled"]))


@app.command()
def soak(minutes: int = 20, backlog: int = 100_000):
    """Reports a worker's memory. It needs a broker that honours fetch limits."""
    with rig_maker(evicting=True) as make, make() as rig:
        print(json.dumps(endurance.run_soak(rig, minutes, backlog)))


@app.command()
def slow_hosts(rate: int = 100, seconds: int = 60, backlog: int = 10_000):
    """Reports how long other posts wait beside a slow image host."""
    with rig_maker(evicting=True) as make:
        for case, figures in hostile.run_slow_hosts(make, rate, seconds, backlog):
            print(f"{case}: {json.dumps(figures)}", flush=True)


@app.command()
def memory(copies: int = 8):
    """Reports a worker's peak memory on the largest images that it accepts."""
    with rig_maker(evicting=True) as make, make() as rig:
        print(json.dumps(hostile.run_hungry_images(rig, copies)))


app()
