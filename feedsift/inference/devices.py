"""Whether models are to run on a GPU."""

import shutil
import subprocess

from feedsift.settings import Settings


def wants_gpu(settings: Settings) -> bool:
    """True if one was asked for, or if the choice was left open and this host has one."""
    if settings.device != "auto":
        return settings.device == "cuda"
    program = shutil.which("nvidia-smi")
    return bool(program and b"GPU 0" in subprocess.run([program, "-L"], capture_output=True).stdout)
