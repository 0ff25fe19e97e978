"""Python environments for programs that cannot share feedsift's own. uv makes them."""

import subprocess
from pathlib import Path

from uv import find_uv_bin

from feedsift.errors import FeedsiftError


def run_uv(failure: str, *arguments: str | Path) -> str:
    """Returns what uv printed. If it fails, the error starts with `failure`."""
    # From the root folder, uv reads the user's own configuration and no project's.
    done = subprocess.run([find_uv_bin(), *arguments], cwd="/", capture_output=True, text=True)
    if done.returncode:
        raise FeedsiftError(f"{failure}:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


class Environment:
    """A virtual environment that records what was installed, so that it is installed once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.python = self.folder / "bin" / "python"
        self._receipt = self.folder / "installed.txt"

    def has(self, requirements: list[str]) -> bool:
        """False also when the interpreter that the environment was made from has been removed."""
        return self.python.exists() and " ".join(requirements) in self._installed()

    def create(self, interpreter: Path) -> None:
        """Replaces whatever the folder held."""
        failure = f"no environment could be made in {self.folder}"
        run_uv(failure, "venv", "--clear", "--force", "--python", interpreter, self.folder)

    def install(self, requirements: list[str], failure: str) -> None:
        """`requirements` are the arguments of `uv pip install`."""
        # Without uv's cache, gigabytes are not kept twice, and no file is a link into that cache.
        options = "--no-cache", "--compile-bytecode", "--python", self.python
        run_uv(failure, "pip", "install", *options, *requirements)
        self._receipt.write_text("\n".join([*self._installed(), " ".join(requirements)]))

    def _installed(self) -> list[str]:
        return self._receipt.read_text().splitlines() if self._receipt.exists() else []
