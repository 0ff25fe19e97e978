"""One child process that decodes images, and the protocol between it and its parent.

The parent writes a batch's files into shared memory, and sends their jobs as a line of JSON. The
child appends the results there, and answers with a number for each image: the length of its result,
or its problem. It also sends one number when it has started.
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
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from PIL import AvifImagePlugin

from feedsift.errors import FeedsiftError, ImageProblem, UnusableImage

from . import decoding_memory
from .preparation import Allowance, make_thumbnail, prepare_image

_PROBLEMS: tuple[ImageProblem, ...] = get_args(ImageProblem)
_ANSWER_BYTES = 4
# The C library would otherwise keep a large image's memory, in each of these processes.
_CHILD_ENV = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(16 * 2**20),
}
_MFD_CLOEXEC = 1
_NICENESS = 5


class Job(NamedTuple):
    """Its result is the bytes of `prepare_image`, or of `make_thumbnail`."""

    data: bytes
    size: int
    as_thumbnail: bool = False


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
                env=os.environ | _CHILD_ENV,
                # Ctrl-C is for the parent, which still has posts to finish.
                process_group=0,
            )
        self._stop = weakref.finalize(self, _end, child, self._socket)
        try:
            await self._request(b"", 1)
        except DecoderDied:
            raise FeedsiftError("the process that decodes images did not start") from None

    async def run(self, jobs: list[Job]) -> list[bytes | UnusableImage]:
        await self.start()
        at = os.pwritev(self._shared.descriptor, [job.data for job in jobs], 0)
        request = json.dumps([(len(job.data), job.size, job.as_thumbnail) for job in jobs])
        results: list[bytes | UnusableImage] = []
        for answer in await self._request(f"{request}\n".encode(), len(jobs)):
            if answer < 0:
                results.append(UnusableImage(_PROBLEMS[~answer]))
            else:
                results.append(os.pread(self._shared.descriptor, answer, at))
                at += answer
        return results

    async def _request(self, request: bytes, answers: int) -> list[int]:
        length = answers * _ANSWER_BYTES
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
        return array("i", answer).tolist()


def _end(child: subprocess.Popen[bytes], channel: socket.socket) -> None:
    channel.close()
    child.kill()
    child.wait()


@contextmanager
def _allowance(large_image_lock: int, needed: int) -> Iterator[None]:
    with ExitStack() as held:
        if needed > decoding_memory.SMALL_BYTES:
            # The system frees this lock if its holder dies.
            fcntl.lockf(large_image_lock, fcntl.LOCK_EX)
            held.callback(fcntl.lockf, large_image_lock, fcntl.LOCK_UN)
        with decoding_memory.limited_to(needed):
            yield


def _run(job: Job, allowance: Allowance) -> bytes | memoryview:
    if job.as_thumbnail:
        return make_thumbnail(job.data, job.size, allowance)
    return prepare_image(job.data, job.size, allowance).data


def _serve(shared: int, large_image_lock: int, max_cpu_seconds: float) -> None:
    channel, allowance = sys.stdin.buffer, partial(_allowance, large_image_lock)
    # Each thread's stack would count against the memory limit, and other processes use the cores.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    # On a busy machine the parent goes first: its steps are short, and every post waits for them.
    os.nice(_NICENESS)
    os.write(channel.fileno(), array("i", [0]))
    for request in map(json.loads, channel):
        at, end, answers = 0, sum(length for length, *_ in request), array("i")
        for length, size, as_thumbnail in request:
            # When this timer runs out, the kernel ends the process, even inside a C library.
            signal.setitimer(signal.ITIMER_PROF, max_cpu_seconds)
            try:
                result = _run(Job(os.pread(shared, length, at), size, as_thumbnail), allowance)
            except UnusableImage as error:
                answers.append(~_PROBLEMS.index(error.problem))
            else:
                answers.append(os.pwrite(shared, result, end))
                end += answers[-1]
            at += length
        os.write(channel.fileno(), answers)


if __name__ == "__main__":
    # A parent that was killed needs no answer, and no traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    _serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
