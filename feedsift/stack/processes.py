"""Child processes that never outlive the command that started them."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from feedsift.errors import FeedsiftError

LOOPBACK = "127.0.0.1"
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Service:
    """A child process that is stopped when its `with` block, or this process, ends.

    Create it in the main thread: Linux signals the child when the thread that made it ends.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path | None,
        env: Mapping[str, str] | None = None,
        grace_seconds: float = 10,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._env = {**os.environ, **(env or {})}
        self._grace_seconds = grace_seconds
        self.start()

    def start(self) -> None:
        with ExitStack() as files:
            output = files.enter_context(self.log.open("ab")) if self.log else None
            # In a session of its own, Ctrl-C does not reach it: we stop services in order.
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                start_new_session=True,
                preexec_fn=_end_with_parent,
            )

    def check(self) -> None:
        if self.process.poll() is not None:
            message = f"{self.name} stopped with status {self.process.returncode}"
            raise FeedsiftError(f"{message}\n{self.last_lines()}".strip())

    def last_lines(self) -> str:
        text = self.log.read_text(errors="replace") if self.log else ""
        return "\n".join(text.splitlines()[-25:])

    def wait_until(self, ready: Callable[[], bool], seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise FeedsiftError(f"{self.name} was not ready after {seconds:.0f} s")
            time.sleep(0.05)

    def stop(self, number: int = signal.SIGTERM) -> None:
        try:
            self.process.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(self._grace_seconds)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _end_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    """Makes SIGTERM and a closed terminal unwind the stack, as Ctrl-C does."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = [signal.signal(number, signal.default_int_handler) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in sockets]


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def feedsift_command(*arguments: str | Path) -> list[str | Path]:
    # -P keeps a folder named `feedsift` in the working directory from being imported.
    return [sys.executable, "-P", "-m", "feedsift", *arguments]
