"""Installs Triton from NVIDIA's `nvidia-pytriton` wheel, and chooses its device."""

import platform
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from feedsift.common.terminal import stderr, warn
from feedsift.errors import FeedsiftError
from feedsift.inference.devices import wants_gpu
from feedsift.settings import Settings

from .environments import Environment
from .triton_gpu import prepare_gpu
from .triton_python import Interpreter, describe, find_interpreter

PYTRITON = "nvidia-pytriton==0.7.0"
_LOCK = "triton.lock"
_NUMPY = "numpy<2"


class TritonUnsupported(FeedsiftError):
    """This machine lacks something that Triton needs. The message says what."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Triton cannot run here: {reason}")


class Installation(NamedTuple):
    environment: Environment
    interpreter: Interpreter
    device: str = "cpu"

    @property
    def packages(self) -> Path:
        return self.environment.folder / f"lib/python{self.interpreter.version}/site-packages"

    @property
    def server(self) -> Path:
        return self.packages / "pytriton" / "tritonserver"


def install_triton(settings: Settings) -> Installation:
    """Installs what is missing, and takes the GPU if a graph can really run on it."""
    triton = install_server(settings)
    if not wants_gpu(settings):
        return triton
    try:
        with FileLock(settings.cache_dir / _LOCK):
            prepare_gpu(triton.environment, triton.packages, triton.interpreter.version)
    except FeedsiftError as error:
        if settings.device == "cuda":
            raise
        warn(f"{error}\nTriton runs on the CPU. FEEDSIFT_DEVICE=cpu skips this attempt.")
        return triton
    return triton._replace(device="cuda")


def install_server(settings: Settings) -> Installation:
    """Installs what Triton needs on a CPU. Raises `TritonUnsupported` if that cannot be had."""
    _check_platform()
    settings.cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(settings.cache_dir / _LOCK):
        return _install_in(Environment(settings.cache_dir / "triton"))


def _check_platform() -> None:
    library, release = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc":
        raise TritonUnsupported("it runs only on Linux with glibc")
    if [int(part) for part in release.split(".")[:2]] < [2, 35]:
        raise TritonUnsupported(f"it needs glibc 2.35, and this system has {release}")


def _install_in(environment: Environment) -> Installation:
    try:
        interpreter = describe(environment.python) or find_interpreter()
    except FeedsiftError as error:
        raise TritonUnsupported(str(error)) from error
    triton = Installation(environment, interpreter)
    requirements = ["--no-deps", PYTRITON, _NUMPY, f"openvino=={version('openvino')}"]
    if not environment.has(requirements):
        with stderr.status("Installing Triton (only once)"):
            environment.create(interpreter.executable)
            environment.install(requirements, "Triton could not be installed")
    # The wheel has a stub for each Python, and leaves its programs without permission to run.
    stub = triton.server / "backends" / "python" / "triton_python_backend_stub"
    wanted = triton.server / "python_backend_stubs" / interpreter.version / stub.name
    if not stub.exists() or stub.read_bytes() != wanted.read_bytes():
        shutil.copy(wanted, stub)
    for program in (stub, triton.server / "bin" / "tritonserver"):
        if not program.stat().st_mode & 0o100:
            program.chmod(0o755)
    return triton
