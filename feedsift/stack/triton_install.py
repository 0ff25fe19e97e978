"""Triton's own Python environment, from NVIDIA's `nvidia-pytriton` wheel, and its device."""

import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ..errors import FeedsiftError
from ..inference.repository import TEMPLATES
from ..settings import Settings
from ..terminal import stderr, warn

PYTRITON = "nvidia-pytriton==0.7.0"
# With NumPy 2, Triton's models answer with empty tensors.
_NUMPY = "numpy<2"
_FOR_A_GPU = ("onnxruntime-gpu[cuda,cudnn]>=1.21,<2", "onnx>=1.18", "sympy", _NUMPY)
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class Installation(NamedTuple):
    environment: Path
    device: str = "cpu"

    @property
    def python(self) -> Path:
        return self.environment / "bin" / "python"

    @property
    def server(self) -> Path:
        return self.environment / f"lib/python{_PYTHON}/site-packages/pytriton/tritonserver"


def why_no_triton() -> str | None:
    library, release = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc":
        return "it runs only on Linux with glibc"
    if [int(part) for part in release.split(".")[:2]] < [2, 35]:
        return f"it needs glibc 2.35, and this system has {release}"
    if sys.version_info >= (3, 13):
        return "it needs NumPy 1, which needs Python 3.11 or 3.12"
    if libpython_folder() is None:
        return f"it needs libpython{_PYTHON}.so (on Debian, the package libpython{_PYTHON})"
    return None


def libpython_folder() -> Path | None:
    library = Path(sysconfig.get_config_var("LIBDIR") or "")
    folders = (library, library / (sysconfig.get_config_var("MULTIARCH") or ""))
    return next((f for f in folders if (f / f"libpython{_PYTHON}.so.1.0").exists()), None)


def install_triton(settings: Settings) -> Installation:
    """Installs what is missing, and takes the GPU if a graph can really run on it."""
    if reason := why_no_triton():
        raise FeedsiftError(f"Triton cannot run here: {reason}. Use `--engine local` instead.")
    triton = Installation(settings.cache_dir / f"triton-py{_PYTHON}")
    settings.cache_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(settings.cache_dir / "triton.lock"):
        _install_server(triton)
        if settings.device == "cpu" or (settings.device == "auto" and not _has_gpu()):
            return triton
        try:
            _prepare_gpu(triton)
        except FeedsiftError as error:
            if settings.device == "cuda":
                raise
            warn(f"{error}\nTriton runs on the CPU. FEEDSIFT_DEVICE=cpu skips this attempt.")
            return triton
    return triton._replace(device="cuda")


def _install_server(triton: Installation) -> None:
    packages = [PYTRITON, _NUMPY, f"openvino=={version('openvino')}"]
    wanted, receipt = "\n".join([*packages, sys.base_prefix]), triton.environment / "installed.txt"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    with stderr.status("Installing Triton (only once)"):
        venv.create(triton.environment, clear=True, symlinks=True, with_pip=True)
        _run(
            triton, "Triton could not be installed", "-m", "pip", "install", "--no-deps", *packages
        )
    stub = triton.server / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
    Path(shutil.copy(stub, triton.server / "backends" / "python")).chmod(0o755)
    (triton.server / "bin" / "tritonserver").chmod(0o755)
    receipt.write_text(wanted)


def _has_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program and b"GPU 0" in subprocess.run([program, "-L"], capture_output=True).stdout)


def _prepare_gpu(triton: Installation) -> None:
    wanted, receipt = "\n".join(_FOR_A_GPU), triton.environment / "installed-for-gpu.txt"
    if not receipt.exists() or receipt.read_text() != wanted:
        with stderr.status("Installing ONNX Runtime and CUDA's libraries (2 GB, only once)"):
            _run(triton, "ONNX Runtime could not be installed", "-m", "pip", "install", *_FOR_A_GPU)
        receipt.write_text(wanted)
    _run(triton, "The GPU cannot be used", TEMPLATES / "cuda_graph.py")


def _run(triton: Installation, failure: str, *arguments: str | Path) -> None:
    done = subprocess.run([triton.python, "-I", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise FeedsiftError(f"{failure}:\n{done.stderr.strip()[-2000:]}")
