"""The short form of `make chaos`."""

import shutil
import signal

import pytest
from redis import Redis

from tests.support.rig import wait_for_log

from .audit import FAILURES
from .fleet import FAULTS, Fleet
from .run import run_chaos


@pytest.fixture
def own_repository(repository, tmp_path):
    for model in repository.glob("tiny_*"):
        shutil.copytree(model, tmp_path / "model_repo" / model.name)
    return tmp_path / "model_repo"


def test_no_fault_loses_or_reverts_a_post(own_repository, tmp_path):
    result = run_chaos(tmp_path, own_repository, posts=4000, faults=FAULTS, seed=1)
    assert {name: result[name] for name in FAILURES} == dict.fromkeys(FAILURES, 0)
    assert result["ids"] == 4000 + 150 + 600 + 12


def test_the_audit_finds_lost_posts_when_commits_are_early(own_repository, tmp_path):
    with Fleet(tmp_path, own_repository, seed=1, commits_early=True) as fleet:
        for worker in fleet.workers:
            wait_for_log(worker, '"assigned"')
        # No post can finish while Redis is full, so any commit is too early.
        (redis := Redis.from_url(fleet.redis.url)).config_set("maxmemory", 1)
        fleet.rig.send(*(fleet.rig.post(f"p{n}") for n in range(100)))
        fleet.rig.wait_for_commits(100)
        for worker in fleet.workers:
            worker.stop(signal.SIGKILL)
        redis.config_set("maxmemory", 0)
        assert fleet.audit()["lost"] == 100
