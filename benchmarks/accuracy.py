"""The model card's figures, measured through `feedsift classify` with default settings.

Give it a Fakeddit folder with `with_images.tsv`, and folders of ordinary posts with files named
like `test.tsv`. The folder `--misinformation` has files of posts whose `label` is `fake` or `real`.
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
import typer
from PIL import Image

from benchmarks.disguises import DISGUISES
from feedsift.inference.repository import Repository
from feedsift.models.data.dataset import FOLDS, Example, fold_of, read_examples
from feedsift.models.data.ordinary import ordinary_files
from feedsift.models.evaluation.metrics import Scored
from feedsift.models.training.calibrate import class_weights, threshold_for
from feedsift.reading import read_rows
from feedsift.records.post import Post
from feedsift.records.verdict import Verdict, parse_verdict
from feedsift.stack.processes import feedsift_command

RENDITIONS = {
    "half size": (0.5, "JPEG", 90),
    "JPEG quality 50": (1, "JPEG", 50),
    "double size, WebP": (2, "WEBP", 80),
}
_DISGUISED = 300
_LONG_POSTS = 300
_REFERENCE = "in float32, skipping no image"


def classify(
    posts: list[Post], images: Path, *options: str | Path, precision: str = "auto"
) -> list[Verdict]:
    lines = b"\n".join(post.to_json() for post in posts)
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


def titles(fakeddit: Path, ordinary: list[Path], nothing: Path, model: str) -> None:
    path = fakeddit / "multimodal_test_public.tsv"
    test = list(read_examples(path, 6))
    verdicts = classify([example.post for example in test], nothing, "--model", model)
    report_quality("test titles", verdicts, test)
    fakes = [verdict for verdict, example in zip(verdicts, test, strict=True) if example.label]
    for file in ordinary_files(ordinary, "test"):
        posts = [example.post for example in read_examples(file, 6, ordinary=True)]
        images = file.with_name("images") if file.with_name("images").is_dir() else nothing
        report_actions(
            name := f"{file.parent.name}/{file.stem}",
            found := classify(posts, images, "--model", model),
        )
        limit = threshold_for(np.array([verdict.risk for verdict in found]), 0.02)
        report(f"fakes above 98% of {name}", share=np.mean([v.risk >= limit for v in fakes]))
        if len(posts) > 10 * _LONG_POSTS:
            bodies = [
                " ".join(f"{p.title}." for p in posts[-n - 20 : -n - 1])
                for n in range(0, 10 * _LONG_POSTS, 10)
            ]
            long = [replace(post, body=body) for post, body in zip(posts, bodies, strict=False)]
            report_actions(f"{name}: some alone", found[:_LONG_POSTS])
            report_actions(f"{name}: those with a body", classify(long, nothing, "--model", model))
    flagged = [verdict.post.title for verdict in fakes if verdict.action == "flag"][:_DISGUISED]
    for name, disguise in DISGUISES.items():
        posts = [Post(str(number), disguise(title)) for number, title in enumerate(flagged)]
        report_actions(f"flagged titles with {name}", classify(posts, nothing, "--model", model))
    cleaned = {row["id"]: row["clean_title"] for _, row in read_rows(path) if row["title"]}
    raw = [verdict for verdict in verdicts if verdict.id in cleaned]
    clean = classify([Post(v.id, cleaned[v.id]) for v in raw], nothing, "--model", model)
    report(
        "raw and clean title agree",
        share=np.mean(scores_of(raw).argmax(1) == scores_of(clean).argmax(1)),
    )


def with_images(fakeddit: Path, ordinary: list[Path], work: Path, model: str) -> None:
    """Each fold gets a model that has seen none of its images."""
    examples = list(read_examples(fakeddit / "with_images.tsv", 6, fakeddit / "images"))
    counts = np.bincount([e.label for e in read_examples(fakeddit / "multimodal_validate.tsv", 6)])
    results, tested = defaultdict(list), []
    for fold in range(FOLDS):
        checkpoint, repository = work / f"{fold}.safetensors", work / f"repository{fold}"
        train = [
            "train",
            fakeddit,
            *(f"--ordinary={folder}" for folder in ordinary),
            "--model",
            model,
            "--compact",
        ]
        train += ["--fold", str(fold), "--title-model", "title", "--out", checkpoint]
        for command in (train, ["export", checkpoint, "--model-repo", repository]):
            subprocess.run(feedsift_command(*command), check=True)
        held = [example for example in examples if fold_of(example.post.id) == fold]
        tested += held
        (images := work / f"images{fold}").mkdir()
        groups = _variants(held, images)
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
    for name in RENDITIONS:
        changed = scores_of(results[name]).argmax(1) != scores_of(results["as served"]).argmax(1)
        report(f"top class changed by {name}", posts=len(changed), share=changed.mean())


def _variants(held: list[Example], images: Path) -> dict[str, list[Post]]:
    groups = {name: [] for name in ("as served", *RENDITIONS)}

    def add(group: str, post: Post, data: bytes) -> None:
        name = post.id if group == "as served" else f"{[*groups].index(group)}-{post.id}"
        (images / f"{name}.jpg").write_bytes(data)
        groups[group].append(replace(post, id=name))

    for example in held:
        add("as served", example.post, example.image.read_bytes())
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


def real_hoaxes(folder: Path, nothing: Path, model: str) -> None:
    for path in sorted(folder.glob("*.jsonl")):
        for label in ("fake", "real"):
            rows = [row for _, row in read_rows(path) if row["label"] == label]
            posts = [Post(row["id"], row["title"][:3000]) for row in rows[:: -(-len(rows) // 1000)]]
            report_actions(f"{path.stem}, {label}", classify(posts, nothing, "--model", model))


def main(
    fakeddit: Path,
    ordinary: list[Path],
    model: str = "default",
    part: str = "all",
    misinformation: Path | None = None,
):
    """`part` is titles, images or all."""
    with TemporaryDirectory() as work:
        if part != "images":
            titles(fakeddit, ordinary, Path(work), model)
        if misinformation:
            real_hoaxes(misinformation, Path(work), model)
        if part != "titles":
            with_images(fakeddit, ordinary, Path(work), model)


if __name__ == "__main__":
    typer.run(main)
