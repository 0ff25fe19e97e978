"""One child process that prepares images, and both ends of the talk with it.

The parent writes a batch's files into a file in memory, and sends their lengths as a line. The
child appends the pixels, and answers with one byte for each image. It also sends one at its start.
"""

import asyncio
import ctypes
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from .errors import FeedsiftError, ImageProblem
from .images import Pixels, UnusableImage, prepare_image

_PROBLEMS: tuple[ImageProblem, ...] = get_args(ImageProblem)
_DONE = 255
_MFD_CLOEXEC = 1


class Job(NamedTuple):
    data: bytes
    size: int


class DecoderDied(Exception):
    """It crashed, used up its time, or was killed. The next call starts another."""


class MemoryFile:
    """Has no name, so nothing is left behind. It is closed with this object."""

    def __init__(self) -> None:
        if sys.platform == "linux":
            # Portable builds of Python, such as uv's, have no `os.memfd_create`.
            self.descriptor = ctypes.CDLL(None).memfd_create(b"feedsift", _MFD_CLOEXEC)
            if self.descriptor < 0:
                raise OSError("no file could be made in memory, to pass images to a decoder")
        else:
            self.descriptor, name = tempfile.mkstemp()
            Path(name).unlink()
        weakref.finalize(self, os.close, self.descriptor)


class DecoderProcess:
    """Takes one call at a time. The child ends with this object, or with this process.

    Those that share a `large_turn` decode only one large image at a time between them.
    """

    def __init__(self, large_turn: MemoryFile, max_cpu_seconds: float) -> None:
        self._large_turn = large_turn
        self._max_cpu_seconds = max_cpu_seconds
        self._shared = MemoryFile()
        self._stop: weakref.finalize[..., DecoderProcess] | None = None

    async def start(self) -> None:
        if self._stop and self._stop.alive:
            return
        self._line, theirs = socket.socketpair()
        self._line.setblocking(False)
        files = (self._shared.descriptor, self._large_turn.descriptor)
        with theirs:
            child = subprocess.Popen(  # noqa: ASYNC220
                [sys.executable, "-P", "-m", __name__, *map(str, (*files, self._max_cpu_seconds))],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C is for the parent, which still has posts to finish.
                process_group=0,
            )
        self._stop = weakref.finalize(self, _end, child, self._line)
        try:
            await self._ask(b"", 1)
        except DecoderDied:
            raise FeedsiftError("the process that decodes images did not start") from None

    async def prepare(self, jobs: list[Job]) -> list[Pixels | UnusableImage]:
        await self.start()
        end = os.pwritev(self._shared.descriptor, [job.data for job in jobs], 0)
        request = json.dumps([(len(job.data), job.size) for job in jobs])
        answers = await self._ask(f"{request}\n".encode(), len(jobs))
        results = [
            np.empty((size, size, 3), np.uint8)
            if answer == _DONE
            else UnusableImage(_PROBLEMS[answer])
            for (_, size), answer in zip(jobs, answers, strict=True)
        ]
        places = [result.data for result in results if isinstance(result, np.ndarray)]
        os.preadv(self._shared.descriptor, places, end)
        return results

    async def _ask(self, request: bytes, length: int) -> bytes:
        loop, answer = asyncio.get_running_loop(), b""
        try:
            await loop.sock_sendall(self._line, request)
            answer = await loop.sock_recv(self._line, length)
        except OSError:
            pass
        finally:
            # Also when cancelled, or the next call would get this one's answer.
            if len(answer) != length and self._stop:
                self._stop()
        if len(answer) != length:
            raise DecoderDied
        return answer


def _end(child: subprocess.Popen[bytes], line: socket.socket) -> None:
    line.close()
    child.kill()
    child.wait()


class _Turn:
    """A lock between processes, which the system frees if its holder dies."""

    def __init__(self, file: int) -> None:
        self._file = file

    def __enter__(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)


def _serve(shared: int, large_turn: _Turn, max_cpu_seconds: float) -> None:
    line = sys.stdin.buffer
    os.write(line.fileno(), bytes([_DONE]))
    for request in map(json.loads, line):
        at, end, answers = 0, sum(length for length, _ in request), bytearray()
        for length, size in request:
            # When this runs out, the system ends the process, even inside a library's loop.
            signal.setitimer(signal.ITIMER_PROF, max_cpu_seconds)
            try:
                pixels = prepare_image(os.pread(shared, length, at), size, large_turn)
            except UnusableImage as error:
                answers.append(_PROBLEMS.index(error.problem))
            else:
                end += os.pwrite(shared, pixels.data, end)
                answers.append(_DONE)
            at += length
        os.write(line.fileno(), answers)


if __name__ == "__main__":
    # A parent that was killed needs no answer, and no traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve(int(sys.argv[1]), _Turn(int(sys.argv[2])), float(sys.argv[3]))
