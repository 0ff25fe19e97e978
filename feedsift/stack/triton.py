"""Runs a real Triton, with no Docker."""

import os
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from ..inference.repository import Repository
from ..settings import Settings
from ..terminal import say
from .processes import LOOPBACK, Service, interruptible
from .triton_install import install_triton, libpython_folder


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int


def start_triton(
    settings: Settings,
    ports: Ports,
    log: Path | None,
    *,
    host: str = LOOPBACK,
    only: str | None = None,
) -> Service:
    """Serves the one model `only`, or else the whole repository as it changes."""
    repository = Repository(settings.repository)
    for name in [only] if only else repository.names():
        repository.configure(name, precision=settings.precision)
    triton = install_triton(settings)
    if triton.device == "cuda":
        say("Triton runs the models on the GPU.")
    server = triton.server
    command: list[str | Path] = [
        server / "bin" / "tritonserver",
        f"--model-repository={repository.root}",
        f"--backend-directory={server / 'backends'}",
        "--disable-auto-complete-config",
        "--allow-gpu-metrics=false",
        "--exit-timeout-secs=5",
    ]
    for kind, port in ports._asdict().items():
        command += [f"--{kind}-address={host}", f"--{kind}-port={port}"]
    if only:
        parts = (*repository.require(only).parts, "card")
        command += ["--model-control-mode=explicit", *(f"--load-model={only}_{p}" for p in parts)]
    else:
        command += ["--model-control-mode=poll", "--repository-poll-secs=2"]
    libraries = [str(libpython_folder()), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    env = {
        # The backend finds its packages through the first Python on PATH.
        "PATH": f"{triton.python.parent}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "PYTHONPATH": "",
        # Not in the configs, which `feedsift export` rewrites under a running server.
        "FEEDSIFT_DEVICE": triton.device,
    }
    return Service("Triton", command, log, env)


def is_ready(port: int) -> bool:
    connection = HTTPConnection(LOOPBACK, port, timeout=5)
    try:
        connection.request("GET", "/v2/health/ready")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def serve_repository(settings: Settings, models: list[str], host: str, ports: Ports | None) -> None:
    """With no ports, only does what the first start would have to."""
    for name in models:
        Repository(settings.repository).require(name)
    if ports is None:
        install_triton(settings)
        return
    with interruptible(), start_triton(settings, ports, None, host=host) as triton:
        say(f"Starting Triton on http://{host}:{ports.http} and grpc://{host}:{ports.grpc}")
        try:
            triton.process.wait()
        except KeyboardInterrupt:
            return
        triton.check()
