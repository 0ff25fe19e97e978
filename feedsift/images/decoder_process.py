"""One child process that decodes images, and the protocol between it and its parent.

The parent writes a batch's files into shared memory, and sends their lengths as a line of JSON. The
child appends the pixels, and answers with one status byte for each image. It also sends one byte
when it has started.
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

from feedsift.errors import FeedsiftError, ImageProblem, UnusableImage

from .preparation import Pixels, prepare_image

_PROBLEMS: tuple[ImageProblem, ...] = get_args(ImageProblem)
_DONE = 255
_MFD_CLOEXEC = 1


class Job(NamedTuple):
    data: bytes
    size: int


class DecoderDied(Exception):
    """The process crashed, used up its CPU time, or was killed. The next call starts another."""


class MemoryFile:
    """Shared memory, as a file with no name. It is closed when this object is freed."""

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
    """The parent's side. It takes one call at a time.

    The child ends when this object is freed or this process ends. Processes that share a
    `large_image_lock` decode only one large image at a time between them.
    """

    def __init__(self, large_image_lock: MemoryFile, max_cpu_seconds: float) -> None:
        self._large_image_lock = large_image_lock
        self._max_cpu_seconds = max_cpu_seconds
        self._shared = MemoryFile()
        self._stop: weakref.finalize[..., DecoderProcess] | None = None

    async def start(self) -> None:
        if self._stop and self._stop.alive:
            return
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        files = (self._shared.descriptor, self._large_image_lock.descriptor)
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
        self._stop = weakref.finalize(self, _end, child, self._socket)
        try:
            await self._request(b"", 1)
        except DecoderDied:
            raise FeedsiftError("the process that decodes images did not start") from None

    async def prepare(self, jobs: list[Job]) -> list[Pixels | UnusableImage]:
        await self.start()
        end = os.pwritev(self._shared.descriptor, [job.data for job in jobs], 0)
        request = json.dumps([(len(job.data), job.size) for job in jobs])
        answers = await self._request(f"{request}\n".encode(), len(jobs))
        results = [
            np.empty((size, size, 3), np.uint8)
            if answer == _DONE
            else UnusableImage(_PROBLEMS[answer])
            for (_, size), answer in zip(jobs, answers, strict=True)
        ]
        places = [result.data for result in results if isinstance(result, np.ndarray)]
        os.preadv(self._shared.descriptor, places, end)
        return results

    async def _request(self, request: bytes, length: int) -> bytes:
        loop, answer = asyncio.get_running_loop(), b""
        try:
            await loop.sock_sendall(self._socket, request)
            answer = await loop.sock_recv(self._socket, length)
        except OSError:
            pass
        finally:
            # After a cancellation too, since the next call would otherwise read this one's answer.
            if len(answer) != length and self._stop:
                self._stop()
        if len(answer) != length:
            raise DecoderDied
        return answer


def _end(child: subprocess.Popen[bytes], channel: socket.socket) -> None:
    channel.close()
    child.kill()
    child.wait()


class _FileLock:
    """A lock between processes, which the system frees if its holder dies."""

    def __init__(self, file: int) -> None:
        self._file = file

    def __enter__(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)


def _serve(shared: int, large_image_lock: _FileLock, max_cpu_seconds: float) -> None:
    channel = sys.stdin.buffer
    os.write(channel.fileno(), bytes([_DONE]))
    for request in map(json.loads, channel):
        at, end, answers = 0, sum(length for length, _ in request), bytearray()
        for length, size in request:
            # When this timer runs out, the kernel ends the process, even inside a C library.
            signal.setitimer(signal.ITIMER_PROF, max_cpu_seconds)
            try:
                pixels = prepare_image(os.pread(shared, length, at), size, large_image_lock)
            except UnusableImage as error:
                answers.append(_PROBLEMS.index(error.problem))
            else:
                end += os.pwrite(shared, pixels.data, end)
                answers.append(_DONE)
            at += length
        os.write(channel.fileno(), answers)


if __name__ == "__main__":
    # A parent that was killed needs no answer, and no traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve(int(sys.argv[1]), _FileLock(int(sys.argv[2])), float(sys.argv[3]))
