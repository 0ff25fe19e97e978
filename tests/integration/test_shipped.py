"""The shipped weights and the demo, as a new user meets them. This downloads the encoders."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from feedsift.images.preparation import prepare_image
from feedsift.inference.collating import TitleCollator
from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import TEMPLATES
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.model_repo.backend.splitting import run_batch
from feedsift.models.checkpoint import Checkpoint
from feedsift.reading import read_posts
from feedsift.stack.processes import feedsift_command
from feedsift.stack.samples import SAMPLES
from feedsift.stack.shipped_models import prepare_model
from feedsift.text.tokenizing import TitleTokenizer
from tests.support.int8 import float_and_int8_logits
from tests.support.rig import as_env, eventually, json_lines, run
from tests.support.servers import CACHE

DEFAULTS = as_env({"cache_dir": CACHE, "precision": ""})


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if marker.encode() in path.read_bytes():
                found.append(path.with_name("comm").read_text().strip())
        except OSError:
            continue
    return found


def classify(titles, *options):
    lines = "\n".join(json.dumps({"id": f"p{n}", "title": title}) for n, title in enumerate(titles))
    done = run("classify", "-", *options, input=lines, env=DEFAULTS)
    assert done.returncode == 0, done.stderr
    return json_lines(done.stdout)


def test_the_demo_flags_the_fakes_allows_the_rest_and_leaves_no_process(tmp_path):
    done = run("demo", env=DEFAULTS | {"TEST_MARKER": str(tmp_path), "FEEDSIFT_MATCHER": ""})
    assert done.returncode == 0, done.stderr
    rows = {
        line.split()[0]: line.split()[1:5] for line in done.stdout.splitlines() if "demo-" in line
    }
    assert rows["demo-poster"][:2] == ["flag", "misleading"]
    assert rows["demo-socket"][:2] == ["flag", "false_connection"]
    assert {rows[f"demo-{name}"][0] for name in ("question", "news", "chart", "tomatoes")} == {
        "allow"
    }
    lines = {line.split()[0]: line for line in done.stdout.splitlines() if "demo-" in line}
    assert "(image match)" in lines["demo-repost"] and "(claim match)" in lines["demo-onion"]
    assert any(row[3] == "used" for row in rows.values())
    assert "stand-in for Apache Kafka" in done.stderr
    assert processes_with(str(tmp_path)) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_no_process(repository, tmp_path, number):
    env = os.environ | DEFAULTS | as_env({"model": "tiny", "model_repo": repository})
    env |= {"TEST_MARKER": str(tmp_path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        feedsift_command("demo"), env=env, stderr=subprocess.PIPE, text=True
    ) as demo:
        eventually(lambda: any(tmp_path.glob("*/worker.log")))
        assert "tritonserver" in processes_with(str(tmp_path))
        demo.send_signal(number)
        assert "Traceback" not in demo.communicate()[1]
    eventually(lambda: not processes_with(str(tmp_path)))


def test_a_verdict_depends_on_neither_its_batch_nor_invisible_characters():
    title = "This old teapot looks worried about something"
    (alone,) = classify([title])
    disguised = "\uff34his old tea\u200bpot looks wor\u2060ried about something"
    batch = classify([title, disguised, *(f"{title} {word}" for word in ["today", "again"] * 40)])
    among_other_lengths = classify([title, "A dog", f"{title} today " * 5])[0]
    for verdict in (*batch[:2], among_other_lengths):
        # In float32, the order of a sum depends on the batch's size.
        assert verdict["scores"] == pytest.approx(alone["scores"], abs=1e-5)
        assert verdict["risk"] == pytest.approx(alone["risk"], abs=1e-5)


def test_a_flagged_title_stays_in_the_queue_behind_filler_or_a_bar():
    fillers = ["", "Just in from our desk | ", "Good morning all, I hope that you are well. " * 2]
    fillers += ["So my cousin sent me this one ", "no idea where else to put it "]
    plain, *disguised = classify([f"{filler}Surprised trashcan" for filler in fillers])
    assert plain["action"] == "flag"
    assert "allow" not in [verdict["action"] for verdict in disguised]


def test_a_harmless_ending_does_not_change_the_scores():
    title = "City council votes to keep the old library open for another year"
    alone, with_ending = classify([title, f"{title} | thanks to all of you"])
    assert with_ending["scores"] == pytest.approx(alone["scores"], abs=1e-5)


def test_a_title_with_nothing_to_go_on_is_unsure_and_allowed_whatever_the_thresholds(monkeypatch):
    monkeypatch.setenv("FEEDSIFT_FLAG_THRESHOLD", "0")
    *empty, english = classify(
        ["🎉🎉", "2027", "Сегодня тепло", "Der Hund hat meinen Schuh gefressen", "A dog"]
    )
    assert {(verdict["action"], verdict["label"]) for verdict in empty} == {("allow", "unsure")}
    assert english["action"] == "flag"


@pytest.mark.parametrize("name", ["mbert", "vilbert"])
def test_the_compact_models_use_the_image(name):
    checkpoint = Checkpoint.open(name)
    network = checkpoint.network()
    ids = torch.from_numpy(network.tokenizer("Look at this"))[None].long()

    def false_connection(sample):
        pixels = torch.tensor(
            prepare_image((SAMPLES / f"demo-{sample}.jpg").read_bytes(), network.image_size)
        )
        logits = network(ids, network.encode_image(pixels[None])).detach().numpy()
        return checkpoint.header.calibration.image.scores(logits)[0, 2]

    assert false_connection("socket") > false_connection("sunset")


def test_the_weights_keep_to_their_size():
    sizes = {path.stem: path.stat().st_size for path in (TEMPLATES / "weights").iterdir()}
    assert sizes["title"] + sizes["default"] <= 25e6 and sum(sizes.values()) <= 35e6


@pytest.fixture(scope="module")
def image_graph():
    """The default model's file, and the samples as its inputs."""
    repository = Repository(CACHE / "model_repo")
    card = prepare_model(repository, "default")
    files = sorted(SAMPLES.glob("*.jpg"))
    ids = np.tile(TitleTokenizer(card.tokenizer, card.pad_id)("Look at this"), (len(files), 1))
    return repository.graph_file(card, "image"), {
        "context": OpenVinoSession(repository.graph_file(card, "title"))({"ids": ids})["context"],
        "pixels": np.stack([prepare_image(file.read_bytes(), card.image_size) for file in files]),
    }


def test_a_verdict_with_an_image_does_not_depend_on_its_batch(image_graph):
    path, inputs = image_graph
    graph = OpenVinoSession(path)
    together = run_batch(graph, inputs)["logits"]
    # A Triton instance has fewer threads than `classify`.
    for size, runner in ((1, graph), (3, OpenVinoSession(path, threads=1))):
        some = run_batch(runner, {name: rows[:size] for name, rows in inputs.items()})["logits"]
        assert some == pytest.approx(together[:size], abs=1e-4)


@pytest.mark.parametrize("part", ["title", "image"])
def test_int8_stays_close_to_float32(image_graph, part):
    path, inputs = image_graph
    if part == "title":
        card = (repository := Repository(CACHE / "model_repo")).require("default")
        tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
        titles = [post.title for _, post in read_posts(SAMPLES / "posts.jsonl")]
        path = repository.graph_file(card, "title")
        inputs = TitleCollator(tokenize).stack([{"ids": tokenize(title)} for title in titles])
    exact, rounded = float_and_int8_logits(path, inputs)
    assert np.abs(rounded - exact).mean() < exact.std(0).mean() / {"title": 10, "image": 5}[part]


def test_it_runs_with_the_instructions_of_an_older_processor(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    done = run("classify", SAMPLES / "posts.jsonl", "--images", SAMPLES, env=DEFAULTS)
    assert done.returncode == 0, done.stderr
    verdicts = {verdict["id"]: verdict for verdict in json_lines(done.stdout)}
    assert verdicts["demo-socket"]["label"] == "false_connection"
