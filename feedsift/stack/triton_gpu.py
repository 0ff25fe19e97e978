"""Gives Triton's environment a PyTorch that can use the GPU."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from feedsift.common.terminal import stderr
from feedsift.errors import FeedsiftError
from feedsift.inference.triton_configs import BACKEND_CODE

from .environments import Environment

_DESCRIBE = """
import json, sysconfig, torch
found = sysconfig.get_python_version(), torch.__version__.partition("+")[0], torch.__path__[0]
print(json.dumps(found if torch.version.cuda else None))
"""


def prepare_gpu(environment: Environment, packages: Path, python_version: str) -> None:
    """Raises unless a kernel can be compiled and run. `packages` is the environment's folder.

    The release must be the one that exports the models. If the host has it for Triton's Python, as
    images for GPU hosts often do, it is used in place of a download.
    """
    release = _own_release()
    requirements = [f"torch=={release}" if release else "torch", "numpy<2"]
    link = packages / "host-torch.pth"
    if not environment.has(requirements):
        if folder := _installed_torch(python_version, release):
            # This puts the folder last, so the environment's own NumPy 1 is still the one in use.
            link.write_text(str(folder))
        else:
            link.unlink(missing_ok=True)
            with stderr.status("Installing PyTorch and CUDA's libraries (3 GB, only once)"):
                environment.install(requirements, "PyTorch could not be installed for Triton")
    check: list[str | Path] = [environment.python, "-I", BACKEND_CODE / "gpu_check.py"]
    done = subprocess.run(check, capture_output=True, text=True)
    if done.returncode:
        raise FeedsiftError(
            "The GPU cannot be used. It needs NVIDIA's driver 580 or later, and a C compiler and "
            f"the headers of Python {python_version}:\n{done.stderr.strip()[-2000:]}"
        )


def _own_release() -> str | None:
    """None if feedsift was installed only to serve models that were exported elsewhere."""
    try:
        return version("torch").partition("+")[0]
    except PackageNotFoundError:
        return None


def _installed_torch(python_version: str, release: str | None) -> Path | None:
    names = sys.executable, "python3", f"python{python_version}"
    for program in dict.fromkeys(filter(None, map(shutil.which, names))):
        done = subprocess.run([program, "-I", "-c", _DESCRIBE], capture_output=True, text=True)
        match None if done.returncode else json.loads(done.stdout.splitlines()[-1]):
            case [python, torch, package] if python == python_version and release in (torch, None):
                return Path(package).parent
    return None
