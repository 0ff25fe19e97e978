"""Finds or downloads the interpreter for Triton's Python backend.

That backend answers with empty tensors under NumPy 2, and NumPy 1 ends at Python 3.12. It also
embeds the interpreter, and so needs its shared library. None of this limits feedsift's own Python.
"""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from feedsift.common.terminal import stderr
from feedsift.errors import FeedsiftError

from .environments import run_uv

_VERSIONS = "cpython>=3.11,<3.13"
_DOWNLOADED_VERSION = "3.12"
_DESCRIBE = """
import json, sys, sysconfig
names = "py_version_short", "LIBDIR", "MULTIARCH"
print(json.dumps([sys._base_executable, sys.base_prefix, *sysconfig.get_config_vars(*names)]))
"""


class Interpreter(NamedTuple):
    executable: Path
    version: str
    library_folder: Path


def describe(python: Path) -> Interpreter | None:
    """The interpreter behind `python`, or None if it does not run or has no shared library."""
    try:
        answer = subprocess.check_output([python, "-I", "-c", _DESCRIBE], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    executable, prefix, version, libraries, platform = json.loads(answer)
    for folder in (Path(prefix, "lib"), Path(libraries), Path(libraries, platform or "")):
        if (folder / f"libpython{version}.so.1.0").exists():
            return Interpreter(Path(executable), version, folder)
    return None


def find_interpreter() -> Interpreter:
    """Takes one that is installed, or else downloads one. The error says how to get one."""
    try:
        if found := next(_installed(), None):
            return found
        with stderr.status(f"Downloading Python {_DOWNLOADED_VERSION} for Triton (only once)"):
            arguments = "python", "install", "--no-bin", _DOWNLOADED_VERSION
            run_uv("uv could not download one", *arguments)
        return next(_installed())
    except (FeedsiftError, StopIteration) as error:
        raise FeedsiftError(
            "it needs Python 3.12 or 3.11 with its shared library, beside feedsift's own Python. "
            "Put one on PATH (`apt install python3.12 libpython3.12`, or the same for 3.11), or "
            f"give uv a mirror in UV_PYTHON_INSTALL_MIRROR. {error}"
        ) from error


def _installed() -> Iterator[Interpreter]:
    arguments = "python", "list", "--only-installed", "--output-format=json", _VERSIONS
    for entry in json.loads(run_uv("uv could not look for one", *arguments)):
        # uv gives paths relative to the folder that it ran in.
        if interpreter := describe(Path("/", entry["path"])):
            yield interpreter
