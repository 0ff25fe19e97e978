"""A real Triton with no Docker: the server inside NVIDIA's `nvidia-pytriton` wheel."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ..errors import FeedsiftError
from ..inference.repository import Repository
from ..settings import Settings
from ..terminal import say, stderr
from .processes import LOOPBACK, Service, interruptible

PYTRITON = "nvidia-pytriton==0.7.0"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int


def why_no_triton() -> str | None:
    library, release = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc":
        return "it runs only on Linux with glibc"
    if [int(part) for part in release.split(".")[:2]] < [2, 35]:
        return f"it needs glibc 2.35, and this system has {release}"
    if sys.version_info >= (3, 13):
        return "it needs NumPy 1, which needs Python 3.11 or 3.12"
    if _libpython_folder() is None:
        return f"it needs libpython{_PYTHON}.so (on Debian, the package libpython{_PYTHON})"
    return None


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
    environment = _install(settings.cache_dir)
    server = _server_folder(environment)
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
    libraries = [str(_libpython_folder()), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    env = {
        # The backend finds its packages through the first Python on PATH.
        "PATH": f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "PYTHONPATH": "",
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
    _install(settings.cache_dir)
    if ports is None:
        return
    with interruptible(), start_triton(settings, ports, None, host=host) as triton:
        say(f"Starting Triton on http://{host}:{ports.http} and grpc://{host}:{ports.grpc}")
        try:
            triton.process.wait()
        except KeyboardInterrupt:
            return
        triton.check()


def _install(cache: Path) -> Path:
    """Triton gets its own environment: with NumPy 2 its models answer with empty tensors."""
    if reason := why_no_triton():
        raise FeedsiftError(f"Triton cannot run here: {reason}. Use `--engine local` instead.")
    packages = [PYTRITON, "numpy<2", f"openvino=={version('openvino')}"]
    wanted = "\n".join([*packages, sys.base_prefix])
    environment = cache / f"triton-py{_PYTHON}"
    receipt = environment / "installed.txt"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "triton.lock"):
        if receipt.exists() and receipt.read_text() == wanted:
            return environment
        with stderr.status("Installing Triton (only once)"):
            venv.create(environment, clear=True, symlinks=True, with_pip=True)
            pip = [str(environment / "bin" / "python"), "-I", "-m", "pip", "install", "--no-deps"]
            done = subprocess.run([*pip, *packages], capture_output=True, text=True)
        if done.returncode:
            raise FeedsiftError(f"Triton could not be installed:\n{done.stderr}")
        server = _server_folder(environment)
        stub = server / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
        Path(shutil.copy(stub, server / "backends" / "python")).chmod(0o755)
        (server / "bin" / "tritonserver").chmod(0o755)
        receipt.write_text(wanted)
    return environment


def _server_folder(environment: Path) -> Path:
    return environment / "lib" / f"python{_PYTHON}" / "site-packages" / "pytriton" / "tritonserver"


def _libpython_folder() -> Path | None:
    library = Path(sysconfig.get_config_var("LIBDIR") or "")
    folders = (library, library / (sysconfig.get_config_var("MULTIARCH") or ""))
    return next((f for f in folders if (f / f"libpython{_PYTHON}.so.1.0").exists()), None)
