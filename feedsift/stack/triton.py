"""Runs a real Triton, with no Docker."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPConnection
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from feedsift.common.terminal import say, warn
from feedsift.errors import FeedsiftError
from feedsift.inference.card import Card
from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import Target
from feedsift.settings import Settings

from .processes import LOOPBACK, Service, interruptible
from .shipped_models import prepare_matcher, prepare_model
from .triton_install import Installation, install_triton

_LOADING_SECONDS = 1800
_OPEN_TO_A_NETWORK = (
    "This is Triton 2.51, the last that NVIDIA published as a wheel. It has no login, and has "
    "vulnerabilities that let anyone who reaches it run code (CVE-2025-23310, CVE-2025-23311, "
    "CVE-2025-23319). Let only your workers reach it, or use NVIDIA's current container."
)


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int


def start_triton(
    triton: Installation,
    settings: Settings,
    ports: Ports,
    log: Path | None,
    *,
    host: str = LOOPBACK,
    only: Sequence[str] = (),
) -> Service:
    """Serves `only` these models, or else the whole repository as it changes."""
    repository, target = Repository(settings.repository), Target("python", settings.precision)
    for name in only or repository.names():
        try:
            repository.configure(name, target)
            if triton.device == "cuda" and not repository.is_ready_for_gpu(
                repository.require(name)
            ):
                warn(f"`{name}` runs on the CPU. To use the GPU, run `feedsift export` here again.")
        except (FeedsiftError, OSError) as error:
            if only:
                raise
            warn(f"The model `{name}` is damaged, and is not served: {error}")
    if triton.device == "cuda":
        say("Triton runs the models on the GPU. Compiling one takes minutes, the first time.")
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
        command.append("--model-control-mode=explicit")
        for name in only:
            command += [
                f"--load-model={name}_{p}" for p in (*repository.require(name).parts, "card")
            ]
    else:
        command += ["--model-control-mode=poll", "--repository-poll-secs=2"]
        # One broken model, or a folder such as lost+found, must not take the others down.
        command += ["--exit-on-error=false", "--strict-readiness=false"]
    libraries = [str(triton.interpreter.library_folder), os.environ.get("LD_LIBRARY_PATH")]
    env = {
        # The backend finds its packages through the first Python on PATH.
        "PATH": f"{triton.environment.python.parent}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PYTHONPATH": "",
        # Not in the configs, which `feedsift export` rewrites under a running server.
        "FEEDSIFT_DEVICE": triton.device,
        "FEEDSIFT_FEATURE_CACHE_MB": str(settings.feature_cache_mb),
        # The default is in /tmp, where compiled kernels would be lost at each restart of the host.
        "TORCHINDUCTOR_CACHE_DIR": str(settings.cache_dir.absolute() / "kernels"),
    }
    return Service("Triton", command, log, env)


def is_ready(port: int, model: str | None = None, host: str = LOOPBACK) -> bool:
    """Whether the server answers, or whether it serves this one of Triton's models."""
    connection = HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", f"/v2/models/{model}/ready" if model else "/v2/health/ready")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def wait_for_models(triton: Service, port: int, cards: list[Card], host: str = LOOPBACK) -> None:
    """Raises if Triton has started without one of these models."""
    # Triton opens its ports only after it has tried to load every model.
    triton.wait_until(lambda: is_ready(port, host=host), _LOADING_SECONDS)
    for card in cards:
        if not all(is_ready(port, f"{card.name}_{part}", host) for part in (*card.parts, "card")):
            raise FeedsiftError(
                f"Triton could not load {card.full_name}. Export it again, or go back with "
                f"`feedsift rollback --model {card.name}`.\n{triton.last_lines()}".strip()
            )


def serve_repository(settings: Settings, models: list[str], host: str, ports: Ports | None) -> None:
    """With no ports, only does what the first start would have to."""
    installation, repository = install_triton(settings), Repository(settings.repository)
    cards = [prepare_model(repository, name, installation.device) for name in models]
    prepare_matcher(settings)
    if ports is None:
        return
    if not ip_address(socket.getaddrinfo(host, None)[0][4][0]).is_loopback:
        warn(_OPEN_TO_A_NETWORK)
    with (
        suppress(KeyboardInterrupt),
        interruptible(),
        start_triton(installation, settings, ports, None, host=host) as triton,
    ):
        say(f"Starting Triton on http://{host}:{ports.http} and grpc://{host}:{ports.grpc}")
        wait_for_models(triton, ports.http, cards, host)
        triton.process.wait()
        triton.check()
