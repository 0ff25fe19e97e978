"""What a service uses, together with its children, which share its session."""

import os
import re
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
