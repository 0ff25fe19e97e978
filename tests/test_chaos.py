"""The short form of `make chaos`."""

import shutil

import pytest

from .chaos.audit import FAILURES
from .chaos.fleet import FAULTS, Fleet
from .chaos.run import run_chaos


@pytest.fixture
def own_repository(repository, tmp_path):
    for model in repository.glob("tiny_*"):
        shutil.copytree(model, tmp_path / "model_repo" / model.name)
    return tmp_path / "model_repo"


def test_no_fault_loses_or_reverts_a_post(own_repository, tmp_path):
    result = run_chaos(tmp_path, own_repository, posts=4000, faults=FAULTS, seed=1)
    assert {name: result[name] for name in FAILURES} == dict.fromkeys(FAILURES, 0)
    assert result["ids"] == 4000


def test_the_audit_finds_lost_posts_when_commits_are_early(own_repository, tmp_path):
    faults = [Fleet.kill_worker] * 2
    result = run_chaos(
        tmp_path, own_repository, posts=6000, faults=faults, seed=1, commits_early=True
    )
    assert result["lost"] > 0
