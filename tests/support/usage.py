"""What a service uses, together with its children, which share its session."""

import os
import re
import threading
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    id: int
    parent: int
    session: int
    ticks: int


def _running():
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent, _, session, *rest = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if state != "Z":
            yield Process(*map(int, (path.parent.name, parent, session)), sum(map(int, rest[7:9])))


def children_of(parent):
    return {process.id for process in _running() if process.parent == parent}


def processes_of(service):
    return [process for process in _running() if process.session == service.process.pid]


def cpu_seconds(service):
    return sum(process.ticks for process in processes_of(service)) / os.sysconf("SC_CLK_TCK")


def megabytes(service, field):
    """`VmRSS` is now, and `VmHWM` the peak. Libraries that they share count for each."""
    statuses = "".join(Path(f"/proc/{p.id}/status").read_text() for p in processes_of(service))
    return sum(map(int, re.findall(rf"{field}:\s+(\d+)", statuses))) * 1024 / 1e6


class PeakMemory:
    """Samples the memory of a service and its children every 20 ms, with shared pages once."""

    def __init__(self, service):
        self._service, self._done, self.mebibytes = service, threading.Event(), 0

    def __enter__(self):
        threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()

    def _sample(self):
        files = [Path(f"/proc/{process.id}/status") for process in processes_of(self._service)]
        while not self._done.wait(0.02):
            statuses = [file.read_text() for file in files if file.exists()]
            own = sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", "".join(statuses))))
            libraries = max(map(int, re.findall(r"RssFile:\s+(\d+)", "".join(statuses))), default=0)
            self.mebibytes = max(self.mebibytes, (own + libraries) // 1024)
