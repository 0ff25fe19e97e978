"""Putting a model in service, comparing it with the live one, and taking it back."""

import asyncio
import json
import re
import shutil
import socket

import pytest

from feedsift.errors import FeedsiftError
from feedsift.inference.model import Model
from feedsift.inference.repository import Repository
from feedsift.inference.triton import TritonEngine
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, feedsift_command, free_ports
from feedsift.stack.triton import is_ready
from tests.support import servers
from tests.support.models import command
from tests.support.network import Proxy
from tests.support.rig import eventually, json_lines, metric, wait_for_log


@pytest.fixture(scope="module")
def other_architecture(workshop):
    """It also takes another size of image."""
    return workshop.train("rollout", "vilbert", epochs=1)


@pytest.fixture(scope="module")
def blind(workshop):
    return workshop.train("blind", "text")


def serve(rig, repository):
    http, grpc, metrics = map(str, free_ports(3))
    ports = ("--http-port", http, "--grpc-port", grpc, "--metrics-port", metrics)
    return rig.start(feedsift_command("serve", *ports), model_repo=repository), int(http)


@pytest.mark.parametrize("engine", ["triton", "local"])
def test_under_up_a_version_rolls_out_and_back_with_no_failed_post(
    rig, workshop, checkpoint, other_architecture, tmp_path, engine
):
    repository = tmp_path / "model_repo"
    workshop.export(checkpoint, "tiny", repository)
    up = rig.start(feedsift_command("up"), model_repo=repository, triton="", engine=engine)
    wait_for_log(up, '"assigned"')
    count = 0

    def model_of_one_more():
        nonlocal count
        rig.send(*(rig.post(f"p{count + n}") for n in range(5)))
        count += 5
        return rig.verdict(f"p{count - 1}")["model"]

    first = model_of_one_more()
    assert first.startswith("tiny-v1")
    workshop.export(other_architecture, "tiny", repository)
    eventually(lambda: model_of_one_more().startswith("tiny-v2"))
    assert rig.run("rollback", model_repo=repository).returncode == 0
    eventually(lambda: model_of_one_more() == first.replace("-v1-", "-v3-"))
    rig.wait_for_commits(count)
    assert [verdict["image"] for verdict in rig.published()] == ["used"] * count
    assert rig.records("dead") == []

    # Version 1 had the weights that are in service again, so its posts need no new verdict.
    stale = sum(verdict["model"].startswith("tiny-v2") for verdict in rig.published())
    done = rig.run("rescore", "--dry-run", model_repo=repository, engine="local")
    assert f"Would send {stale} posts" in done.stderr
    if engine == "triton":
        port = int(re.search(r"Triton http://[\d.]+:(\d+)", up.log.read_text())[1])
        workshop.export(checkpoint, "candidate", repository)
        eventually(lambda: is_ready(port, "candidate_image"))


def test_each_rollback_goes_further_back_and_never_to_what_was_taken_out(
    workshop, checkpoint, other_architecture, tmp_path
):
    def roll_back(*options):
        command("rollback", "--model", "tiny", "--model-repo", tmp_path, *options)
        return Repository(tmp_path).newest("tiny").restores

    with pytest.raises(FeedsiftError, match="no model `tiny`"):
        roll_back()
    for path in (checkpoint, other_architecture, checkpoint):
        workshop.export(path, "tiny", tmp_path)
    (tmp_path / "tiny_card/3/card.json").write_text("damaged")
    assert [roll_back(), roll_back()] == [2, 1]
    with pytest.raises(FeedsiftError, match="nothing earlier"):
        roll_back()
    with pytest.raises(FeedsiftError, match=r"no version 9.*1, 2, 3, 4, 5"):
        roll_back("--to", 9)
    assert roll_back("--to", 4) == 2


@pytest.mark.parametrize("name", ["tiny", "default"])
def test_a_title_only_model_replaces_a_multimodal_one_only_by_force(
    workshop, checkpoint, blind, tmp_path, name
):
    """`default` stands for a shipped model that was never exported to this repository."""
    workshop.export(checkpoint, "tiny", tmp_path)
    before = Repository(tmp_path).versions(name)
    with pytest.raises(FeedsiftError, match="--force"):
        workshop.export(blind, name, tmp_path)
    assert Repository(tmp_path).versions(name) == before
    command("export", blind, "--name", name, "--model-repo", tmp_path, "--force")
    assert Repository(tmp_path).newest(name).parts == ["title"]


def test_stray_folders_and_broken_candidates_do_not_stop_the_live_model(
    rig, workshop, checkpoint, tmp_path
):
    repository = tmp_path / "model_repo"
    for name in ("tiny", "bad-graph", "bad-card"):
        workshop.export(checkpoint, name, repository)
    (repository / "bad-graph_image/1/model.onnx").write_text("damaged")
    (repository / "bad-card_card/1/card.json").write_text("damaged")
    for folder in ("lost+found", ".incoming-left/title", "empty_card"):
        (repository / folder).mkdir(parents=True)
    server, port = serve(rig, repository)
    server.wait_until(lambda: is_ready(port))
    rig.send(rig.post("p"))
    rig.worker(triton=f"http://{LOOPBACK}:{port}")
    assert rig.verdict("p")["image"] == "used"
    server.check()


def test_serve_ends_and_names_the_way_back_if_its_own_model_is_broken(rig, repository, tmp_path):
    for model in repository.glob("tiny_*"):
        shutil.copytree(model, tmp_path / "model_repo" / model.name)
    (tmp_path / "model_repo/tiny_image/1/model.onnx").write_text("damaged")
    server, _ = serve(rig, tmp_path / "model_repo")
    assert server.process.wait(120) == 2
    assert "feedsift rollback --model tiny" in server.log.read_text()


def test_a_grpc_client_finds_an_added_replica_and_leaves_a_removed_one(
    triton, repository, tmp_path
):
    (port,) = free_ports(1)
    addresses = ["127.0.0.1"]

    async def look_up(host, port, **_):
        assert host == "triton.test"
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ip, port)) for ip in addresses]

    async def work_done(servers_in_use):
        asyncio.get_running_loop().getaddrinfo = look_up
        engine = TritonEngine(Settings(triton=f"grpc://triton.test:{port}", model="tiny"))
        for addresses[:] in (["127.0.0.1"], ["127.0.0.1", "127.0.0.2"], ["127.0.0.2"]):
            model = Model(engine, await engine.card(), 1)
            before = [servers.inferences(server) for server in servers_in_use]
            for _ in range(10):
                await model.check("title")
            yield [servers.inferences(s) - n for s, n in zip(servers_in_use, before, strict=True)]
        await engine.close()

    async def collect(steps):
        return [step async for step in steps]

    with (
        servers.start_triton(repository, tmp_path, "tiny") as second,
        Proxy(triton.ports.grpc, port),
        Proxy(second.ports.grpc, port, host="127.0.0.2"),
    ):
        assert asyncio.run(collect(work_done([triton, second]))) == [[10, 0], [5, 5], [0, 10]]


def test_a_shadow_model_reports_disagreements_and_touches_no_verdict(rig, workshop, blind):
    workshop.export(blind, "blind")
    assert "nothing was compared yet" in rig.run("shadow").stderr
    (port,) = free_ports(1)
    rig.send(*(rig.post(f"p{n}", 1, f"image/{n % 2}", subreddit="Dogs") for n in range(10)))
    worker = rig.worker("--shadow", "blind", engine="local", health_port=port)
    rig.wait_for_commits(10)
    eventually(lambda: metric(port, "feedsift_shadow_total") == 10)
    reports = [entry for entry in json_lines(worker.log.read_text()) if "shadow" in entry]
    # Without the image it gives one answer for both colours, and so is wrong for half.
    assert len(reports) == 5
    assert all(entry["live"]["label"] == rig.cached(entry["id"])["label"] for entry in reports)
    assert {verdict["model"][:4] for verdict in rig.published()} == {"tiny"}

    deleted, *others = [entry["id"] for entry in reports]
    rig.send((deleted, None))
    rig.wait_for_commits(11)
    summary = json.loads(rig.run("shadow", "blind", "--json").stdout)
    assert (summary["compared"], summary["disagreed"]) == (10, 5)
    assert summary["subreddits"] == [{"subreddit": "dogs", "disagreed": 5, "compared": 10}]
    (change,) = summary["changes"]
    assert (change["live"]["label"], change["posts"]) == (reports[0]["live"]["label"], 5)
    assert {example["id"] for example in summary["examples"]} == {*others}
    assert "on 5 of 10 posts (50.0%)" in rig.run("shadow").stdout


def test_a_missing_shadow_model_holds_nothing_up(rig):
    rig.send(rig.post("p"))
    worker = rig.worker("--shadow", "absent")
    rig.wait_for_commits(1)
    wait_for_log(worker, "no model `absent`")
    worker.stop()
    assert worker.process.returncode == 0
