"""`evaluate`, `explain` and `dataset`."""

import json

import numpy as np
import pytest
from PIL import Image

from feedsift.models.checkpoint import Checkpoint
from feedsift.models.evaluation.attribution import explain
from feedsift.models.evaluation.metrics import Scored
from feedsift.models.training.calibrate import class_weights, threshold_for
from tests.support import tiny
from tests.support.models import command
from tests.support.network import encoded


def test_the_figures_on_a_case_worked_by_hand():
    scores = np.array([[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0.3, 0.7]])
    labels = np.array([0, 0, 1, 1])
    plain = Scored(scores, labels, np.ones(4))
    assert plain.accuracy() == 0.75
    assert plain.macro_f1() == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert plain.calibration_error() == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.3)
    weighted = Scored(scores, labels, class_weights(labels, np.array([0.9, 0.1])))
    assert weighted.accuracy() == pytest.approx(0.95)


def test_a_threshold_keeps_to_its_rate_even_with_ties():
    assert (np.arange(100) / 100 >= threshold_for(np.arange(100) / 100, 0.02)).sum() == 2
    assert threshold_for(np.full(100, 0.3), 0.02) > 0.3


def test_evaluate_reports_mistakes_as_text_and_gives_thresholds_that_hold(
    workshop, repository, tmp_path, capsys, monkeypatch
):
    labelled = tmp_path / "labelled.tsv"
    rows = (workshop.data / "multimodal_test_public.tsv").read_text()
    labelled.write_text(rows + "wrong\t<script> my old cat </script>\t0\t0\t5\n")
    report = tmp_path / "report.html"
    arguments = [
        labelled,
        "--model",
        "tiny",
        "--model-repo",
        repository,
        "--report",
        report,
        "--json",
    ]
    arguments += [
        "--images",
        workshop.data / "images",
        "--ordinary",
        workshop.data / "ordinary/test.tsv",
    ]
    command("evaluate", *arguments, "--false-flag-rate", 0.25)
    figures = json.loads(capsys.readouterr().out)
    assert figures["accuracy"] == pytest.approx(60 / 61)
    assert figures["error_by_class"]["misleading"] == pytest.approx(1 / 11)
    page = report.read_text()
    assert "&lt;script&gt; my old cat" in page and "<script>" not in page

    monkeypatch.setenv("FEEDSIFT_FLAG_THRESHOLD", str(figures["flag_threshold"]["threshold"]))
    command("evaluate", *arguments)
    assert 0.2 <= json.loads(capsys.readouterr().out)["ordinary"]["flag"] <= 0.25

    command("evaluate", *arguments, "--queue-size", 500, "--posts-per-day", 2000)
    review = json.loads(capsys.readouterr().out)["review_threshold"]
    assert review["threshold"] == figures["flag_threshold"]["threshold"]


def test_explain_finds_the_word_that_decides(checkpoint):
    found = explain(
        Checkpoint.open(checkpoint), "my old bird in the garden", encoded(tiny.picture(1))
    )
    assert max(found.scores, key=found.scores.get) == "misleading"
    assert found.words[np.abs(found.word_weights).argmax()] == "bird"
    assert found.attention.shape == (len(found.words), 1)


def test_explain_sets_two_checkpoints_side_by_side(workshop, checkpoint, tmp_path):
    other = workshop.train("explained", "vilbert", epochs=1)
    image, out = workshop.data / "images/train0.jpg", tmp_path / "both.png"
    command(
        "explain", r"my $\bad{ cat$", image, "--model", checkpoint, "--model", other, "--out", out
    )
    picture = Image.open(out)
    assert picture.width > 2 * picture.height


def test_dataset_downloads_what_is_missing_and_remembers_dead_links(
    host, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("FEEDSIFT_IMAGE_ALLOWED_HOSTS", host.address)
    monkeypatch.setenv("FEEDSIFT_IMAGE_ATTEMPTS", "1")
    host.bodies |= {"png": encoded(tiny.picture(0), "PNG"), "page": b"<html>"}
    paths = {
        "a": "image/0",
        "b": "image/png",
        "c": "status/404",
        "d": "image/page",
        "e": "busy/1",
        "../f": "image/0",
    }
    rows = [f"{name}\ttitle\t{host.url(path)}\t0" for name, path in paths.items()]
    for name in ("train", "validate"):
        header = "id\tclean_title\timage_url\t6_way_label"
        (tmp_path / f"multimodal_{name}.tsv").write_text("\n".join([header, *rows]))
    command("dataset", tmp_path, "--check")
    assert "5 missing" in capsys.readouterr().out and not host.requests

    command("dataset", tmp_path)
    assert {path.name for path in (tmp_path / "images").iterdir()} == {"a.jpg", "b.png"}
    before = host.requests.copy()
    command("dataset", tmp_path)
    assert host.requests - before == {"/busy/1": 1}
    assert (tmp_path / "images/e.jpg").read_bytes() == host.bodies["1"]
