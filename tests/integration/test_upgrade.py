"""A fleet in which this release's workers run beside those of the first release."""

import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.support.rig import eventually

FIRST_RELEASE = "fcfda8d"
PARTS = ("worker", "producer", "console", "models", "model_repo")
# This drops the hook through which an editable install finds this release's packages. It also
# supplies a function that the first release needs, and that portable builds of Python lack.
RUN = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.path.insert(0, sys.argv.pop(1))
import os, tempfile
os.environ["PYTHONPATH"] = sys.path[0]
os.memfd_create = lambda _: tempfile.mkstemp(dir=sys.path[0])[0]
import runpy; runpy.run_module("feedsift", run_name="__main__")
"""


@pytest.fixture
def first_release(tmp_path):
    command = ["git", "archive", FIRST_RELEASE, "--", "feedsift", *PARTS, ":!*.safetensors"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if done.returncode:
        pytest.skip("this checkout lacks the history of the first release")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=done.stdout, check=True)
    for part in PARTS:
        (tmp_path / part).rename(tmp_path / "feedsift" / part)
    return [sys.executable, "-P", "-c", RUN, tmp_path, "worker"]


def test_each_release_takes_over_what_the_other_stored(rig, first_release):
    def judge_with(worker, *posts):
        done = rig.committed() + len(posts)
        rig.send(*posts)
        with worker:
            eventually(lambda: worker.check() or rig.committed() == done)

    def post(name, **fields):
        body = "my old dog" if name != "d" else "words that make it no copy of the others"
        return rig.post(name, 1, subreddit="pics", author="a name", body=body, **fields)

    judge_with(rig.start(first_release, flag_threshold=0), post("a"), post("b"), post("c"))
    assert [rig.cached(name)["schema"] for name in "abc"] == [1, 1, 1]
    assert rig.client.get("a").post.images == (rig.host.url("image/0"),)
    assert len(rig.client.queue(subreddit="pics").verdicts) == 3

    judge_with(rig.worker(flag_threshold=0), post("b"), post("d"), post("e"), ("c", None))
    answer = requests.put(f"{rig.console()}/api/reviews/d", json={"decision": "dismiss"})
    eventually(lambda: answer.ok and rig.records("reviews"))
    judge_with(rig.start(first_release, flag_threshold=0), post("d"), ("e", None))

    for _ in ("as written", "rebuilt"):
        assert sorted(v.id for v in rig.client.list(subreddit="pics").verdicts) == ["a", "b", "d"]
        assert sorted(v.id for v in rig.client.queue().verdicts) == ["a", "b"]
        assert (rig.client.get("d").label, rig.client.get("b").post.body) == ("true", "my old dog")
        with rig.store.connected() as redis:
            redis.delete(*redis.keys(f"{rig.settings.redis_prefix}:*"))
        assert rig.run("worker", "--rebuild-cache").returncode == 0
    assert rig.dead_letters() == []
