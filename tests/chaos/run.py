"""Sends the traffic in slices, and brings about one fault while each slice is in flight."""

import time

from tests.support.rig import eventually

from .fleet import Fleet
from .traffic import make_records


def run_chaos(folder, repository, *, posts, faults, seed, commits_early=False, say=print):
    with Fleet(folder, repository, seed, commits_early=commits_early) as fleet:
        rig = fleet.rig
        records = make_records(posts, seed, fleet.host, fleet.stalling_host)
        faults = fleet.chance.sample(faults, len(faults))
        size = -(-len(records) // len(faults))
        recoveries = {}
        for number, fault in enumerate(faults):
            before = rig.committed()
            some = records[number * size : (number + 1) * size]
            ahead, behind = some[: len(some) * 3 // 4], some[len(some) * 3 // 4 :]
            fleet.send(ahead)
            eventually(lambda n=before: rig.committed() > n, what="the first commit of the slice")
            fault(fleet)
            ended = time.monotonic()
            stood_at = rig.committed_by_partition()
            fleet.send(behind)
            eventually(
                lambda at=stood_at: _all_moved(rig, at), 180, f"recovery from {fault.__name__}"
            )
            seconds = time.monotonic() - ended
            recoveries.setdefault(fault.__name__, []).append(round(seconds, 1))
            say(f"{fault.__name__}: every partition moves again after {seconds:.1f} s")
            fleet.catch_up(f"catching up after {fault.__name__}")
        for worker in fleet.workers:
            worker.check()
        for worker in fleet.workers:
            worker.stop()
        return fleet.audit() | {"records": len(records), "seconds_to_recover": recoveries}


def _all_moved(rig, stood_at):
    return all(offset > stood_at.get(p, 0) for p, offset in rig.committed_by_partition().items())
