"""The model card's figures, measured through `feedsift classify` with default settings.

Give it a Fakeddit folder with `with_images.tsv`, and a folder of ordinary posts with `test.tsv`.
"""

import io
import json
import os
import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import typer
from PIL import Image

from feedsift.inference.repository import Repository
from feedsift.models.data.dataset import FOLDS, Example, fold_of, read_examples
from feedsift.models.evaluation.metrics import Scored
from feedsift.models.training.calibrate import class_weights
from feedsift.reading import read_rows
from feedsift.records.post import Post
from feedsift.records.verdict import Verdict, parse_verdict
from feedsift.stack.processes import feedsift_command

RENDITIONS = {
    "half size": (0.5, "JPEG", 90),
    "JPEG quality 50": (1, "JPEG", 50),
    "double size, WebP": (2, "WEBP", 80),
}
_REFERENCE = "in float32, skipping no image"
_ORDINARY_PER_FOLD = 150


def classify(
    posts: list[Post], images: Path, *options: str | Path, precision: str = "auto"
) -> list[Verdict]:
    lines = b"\n".join(map(orjson.dumps, posts))
    command = feedsift_command("classify", "-", "--images", images, *options)
    env = os.environ | {"FEEDSIFT_PRECISION": precision}
    output = subprocess.check_output(command, input=lines, env=env)
    return list(map(parse_verdict, output.splitlines()))


def scores_of(verdicts: list[Verdict]) -> np.ndarray:
    return np.array([[*verdict.scores.values()] for verdict in verdicts])


def report(name: str, **figures: object) -> None:
    print(name, json.dumps(figures, default=lambda x: x.tolist()), flush=True)


def report_quality(name: str, verdicts: list[Verdict], examples: list[Example], mix=None) -> None:
    labels = np.array([example.label for example in examples])
    weights = np.ones(len(labels)) if mix is None else class_weights(labels, mix)
    scored = Scored(scores_of(verdicts), labels, weights)
    skipped = np.average([verdict.image == "not_needed" for verdict in verdicts], weights=weights)
    errors = [1 - scored.right[labels == label].mean() for label in range(6)]
    figures = {
        "posts": len(labels),
        "accuracy": scored.accuracy(),
        "interval": scored.accuracy_interval(),
    }
    figures |= {"macro_f1": scored.macro_f1(), "calibration_error": scored.calibration_error()}
    report(name, **figures, skipped=skipped, error_by_class=np.round(errors, 3))
    for group, chosen in (("fakes", labels > 0), ("true posts", labels == 0)):
        report_actions(
            f"{name}: {group}", [verdicts[i] for i in np.flatnonzero(chosen)], weights[chosen]
        )


def report_actions(name: str, verdicts: list[Verdict], weights=None) -> None:
    actions = np.array([verdict.action for verdict in verdicts])
    flag, either = (
        np.average(hit, weights=weights) for hit in (actions == "flag", actions != "allow")
    )
    report(name, posts=len(actions), flag=flag, flag_or_review=either)


def titles(fakeddit: Path, ordinary: list[Post], nothing: Path, model: str) -> None:
    path = fakeddit / "multimodal_test_public.tsv"
    test = list(read_examples(path, 6))
    verdicts = classify([example.post for example in test], nothing, "--model", model)
    report_quality("test titles", verdicts, test)
    report_actions("ordinary titles", classify(ordinary, nothing, "--model", model))
    cleaned = {row["id"]: row["clean_title"] for _, row in read_rows(path) if row["title"]}
    raw = [verdict for verdict in verdicts if verdict.id in cleaned]
    clean = classify([Post(v.id, cleaned[v.id]) for v in raw], nothing, "--model", model)
    report(
        "raw and clean title agree",
        share=np.mean(scores_of(raw).argmax(1) == scores_of(clean).argmax(1)),
    )


def with_images(fakeddit: Path, folder: Path, ordinary: list[Post], work: Path, model: str) -> None:
    """Each fold gets a model that has seen none of its images."""
    examples = list(read_examples(fakeddit / "with_images.tsv", 6, fakeddit / "images"))
    counts = np.bincount([e.label for e in read_examples(fakeddit / "multimodal_validate.tsv", 6)])
    results, tested = defaultdict(list), []
    for fold in range(FOLDS):
        checkpoint, repository = work / f"{fold}.safetensors", work / f"repository{fold}"
        train = ["train", fakeddit, "--ordinary", folder, "--model", model, "--compact"]
        train += ["--fold", str(fold), "--title-model", "title", "--out", checkpoint]
        for command in (train, ["export", checkpoint, "--model-repo", repository]):
            subprocess.run(feedsift_command(*command), check=True)
        held = [example for example in examples if fold_of(example.post.id) == fold]
        tested += held
        (images := work / f"images{fold}").mkdir()
        groups = _variants(held, ordinary[fold::FOLDS][:_ORDINARY_PER_FOLD], images)
        options = ("--model", model, "--model-repo", repository)
        posts = [post for group in groups.values() for post in group]
        verdicts = iter(classify(posts, images, *options))
        for name, group in groups.items():
            results[name] += [next(verdicts) for _ in group]
        _never_skip(Repository(repository), model)
        results[_REFERENCE] += classify(groups["as served"], images, *options, precision="f32")
        shutil.rmtree(repository)
    for name in ("as served", _REFERENCE):
        report_quality(f"with images, {name}", results[name], tested, counts / counts.sum())
    report_actions("ordinary titles with an everyday photo", results["ordinary"])
    for name in RENDITIONS:
        changed = scores_of(results[name]).argmax(1) != scores_of(results["as served"]).argmax(1)
        report(f"top class changed by {name}", posts=len(changed), share=changed.mean())


def _variants(held: list[Example], ordinary: list[Post], images: Path) -> dict[str, list[Post]]:
    groups = {name: [] for name in ("as served", "ordinary", *RENDITIONS)}

    def add(group: str, post: Post, data: bytes) -> None:
        name = post.id if group == "as served" else f"{[*groups].index(group)}-{post.id}"
        (images / f"{name}.jpg").write_bytes(data)
        groups[group].append(replace(post, id=name))

    for example in held:
        add("as served", example.post, example.image.read_bytes())
    photos = [example.image for example in held if example.label == 0]
    for number, post in enumerate(ordinary):
        add("ordinary", post, photos[number % len(photos)].read_bytes())
    for example in held:
        picture = Image.open(example.image).convert("RGB")
        for name, (scale, kind, quality) in RENDITIONS.items():
            size = [min(4000, round(scale * side)) for side in picture.size]
            picture.resize(size, Image.Resampling.LANCZOS).save(
                file := io.BytesIO(), kind, quality=quality
            )
            add(name, example.post, file.getvalue())
    return groups


def _never_skip(repository: Repository, model: str) -> None:
    card = repository.newest(model)
    card.calibration.decisive = 1
    (repository.root / f"{model}_card/{card.version}/card.json").write_text(card.model_dump_json())


def main(fakeddit: Path, ordinary: Path, model: str = "default", part: str = "all"):
    """`part` is titles, images or all."""
    everyday = [e.post for e in read_examples(ordinary / "test.tsv", 6, ordinary=True)]
    with TemporaryDirectory() as work:
        if part != "images":
            titles(fakeddit, everyday, Path(work), model)
        if part != "titles":
            with_images(fakeddit, ordinary, everyday, Path(work), model)


if __name__ == "__main__":
    typer.run(main)
