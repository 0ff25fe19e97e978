"""The commands that train, measure, export and roll back models."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import options

app = typer.Typer()

Folder = Annotated[Path, Argument(exists=True, file_okay=False, help="A Fakeddit folder.")]
Checkpoint = Annotated[str, Argument(help="A checkpoint file, or a shipped model's name.")]
Extra = Annotated[
    list[Path] | None, Option(exists=True, dir_okay=False, help="One more file of labelled posts.")
]
Backend = Annotated[
    Literal["python", "onnxruntime", "tensorrt"] | None,
    Option(help="The last two are for NVIDIA's container. Default: the repository's, or python."),
]
Fold = Annotated[int | None, Option(min=0, max=4, help="One fifth of the posts with images.")]


@app.command()
def train(
    folder: Folder,
    model: Annotated[
        str,
        Option(help="default, title, text, baseline, mbert, murel, vilbert, film, mac, ensemble."),
    ] = "default",
    out: Annotated[Path | None, Option(help="Default: checkpoints/MODEL.safetensors.")] = None,
    ordinary: Annotated[
        list[Path] | None,
        Option(
            exists=True,
            file_okay=False,
            help="A folder of everyday posts, in files named *train.* and *validate.*.",
        ),
    ] = None,
    compact: Annotated[bool, Option("--compact", help="A small fusion on a title model.")] = False,
    title_model: Annotated[
        str | None,
        Option(help="For a compact model; `title` is the shipped one. Default: train one."),
    ] = None,
    start_from: Annotated[
        str | None, Option(help="Train this checkpoint further; `title` is the shipped one.")
    ] = None,
    average_with: Annotated[
        str | None, Option(help="An earlier run of this title model, to average with.")
    ] = None,
    image_model: Annotated[
        str | None,
        Option(help="For `default`: take this one's image encoder. Default: the shipped one's."),
    ] = None,
    distil_steps: Annotated[
        int | None, Option(help="For `default`: distil a new image encoder for so many steps.")
    ] = None,
    member: Annotated[list[str] | None, Option(help="A checkpoint of an ensemble.")] = None,
    vilbert_weights: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Start from the 12-in-1 checkpoint.")
    ] = None,
    extra: Extra = None,
    fold: Fold = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    ways: Annotated[int | None, Option(help="2, 3 or 6 classes.")] = None,
    title_encoder: str | None = None,
    image_encoder: str | None = None,
    image_size: int | None = None,
    detector: Annotated[str | None, Option(help="A DETR, or maskrcnn_resnet50_fpn[:PATH].")] = None,
    regions: int | None = None,
    unfrozen_layers: int | None = None,
    adapter_rank: int | None = None,
    width: int | None = None,
    depth: Annotated[int | None, Option(help="Cells, blocks or co-attention layers.")] = None,
    combine: Annotated[str | None, Option(help="Baseline: concat, add, max or mean.")] = None,
    pairwise: Annotated[bool | None, Option("--pairwise", help="MuRel's relations.")] = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    accumulate: Annotated[int | None, Option(help="Batches in each optimiser step.")] = None,
    learning_rate: float | None = None,
    ordinary_ratio: float | None = None,
    image_repeats: int | None = None,
    max_rows: Annotated[int | None, Option(help="Read only this many rows of each file.")] = None,
    seed: int | None = None,
) -> None:
    """Train a model, and calibrate it. Options that are not given come from its recipe."""
    given = dict(locals())
    from feedsift.models.training.planning import plan_jobs
    from feedsift.models.training.run import Training

    for job in plan_jobs(**given):
        Training(job).run()


@app.command()
def export(
    checkpoints: Annotated[
        list[str], Argument(help="Checkpoint files, or the names of shipped models and matchers.")
    ],
    name: Annotated[str | None, Option(help="Default: the architecture's name.")] = None,
    model_repo: options.ModelRepo = None,
    backend: Backend = None,
    force: Annotated[
        bool, Option("--force", help="Replace a model that sees images by one that does not.")
    ] = False,
) -> None:
    """Add each 6-way checkpoint to the model repository, as a new version."""
    from feedsift.common.terminal import say
    from feedsift.inference.repository import Repository
    from feedsift.inference.shipped import MATCHERS
    from feedsift.models.checkpoint import Checkpoint
    from feedsift.models.export.exporter import export
    from feedsift.models.export.matcher import export_matcher
    from feedsift.settings import load_settings

    if name and (len(checkpoints) > 1 or checkpoints[0] in MATCHERS):
        raise typer.BadParameter("--name is for one checkpoint")
    for checkpoint in checkpoints:
        opened = None if checkpoint in MATCHERS else Checkpoint.open(checkpoint)
        own_name = opened.header.spec.architecture if opened else checkpoint
        settings = load_settings(model=name or own_name, model_repo=model_repo)
        repository = Repository(settings.repository)
        target = repository.target(settings.model, settings, backend)
        if opened is None:
            card = export_matcher(checkpoint, repository, target)
        else:
            card = export(opened, settings.model, repository, target, force=force)
        say(f"Added {card.full_name} to {repository.root}")
        if (newest := repository.versions(card.name)[-1]) > card.version:
            say(
                f"Version {newest} stays in service. To serve this one: "
                f"feedsift rollback --model {card.name} --to {card.version}"
            )


@app.command()
def rollback(
    model: options.Model = None,
    to: Annotated[int | None, Option(min=1, help="A version. Default: the one before.")] = None,
    model_repo: options.ModelRepo = None,
    backend: Backend = None,
) -> None:
    """Put an earlier version of a model back in service. No post fails meanwhile."""
    from feedsift.common.terminal import say, warn
    from feedsift.inference.repository import Repository
    from feedsift.models.export.rollback import roll_back
    from feedsift.settings import load_settings

    settings = load_settings(model=model, model_repo=model_repo)
    repository = Repository(settings.repository)
    target = repository.target(settings.model, settings, backend)
    card = roll_back(repository, settings.model, to, target)
    say(f"Added {card.full_name}, a copy of version {card.restores}, to {repository.root}")
    if target.gpu and not repository.is_ready_for_gpu(card):
        warn("That version was exported for a CPU, and runs there. Export it again for the GPU.")
    say("`feedsift rescore` has the posts of other versions judged again.")


@app.command()
def evaluate(
    labelled: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="Posts with Fakeddit's labels.")
    ] = None,
    model: Annotated[str | None, Option(help="A checkpoint file, or a model's name.")] = None,
    images: options.Images = None,
    ordinary: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Everyday posts, such as your own.")
    ] = None,
    false_flag_rate: Annotated[float, Option(min=0, max=1, help="Of ordinary posts.")] = 0.005,
    false_review_rate: Annotated[float, Option(min=0, max=1, help="Of ordinary posts.")] = 0.03,
    queue_size: Annotated[
        int | None,
        Option(min=1, help="Posts that your team can review in a day, in place of those."),
    ] = None,
    posts_per_day: Annotated[
        int | None, Option(min=1, help="Your traffic, for --queue-size.")
    ] = None,
    fold: Fold = None,
    mix_of: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Weight to this file's class mix.")
    ] = None,
    report: Annotated[Path, Option(help="The HTML report to write.")] = Path("evaluation.html"),
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    model_repo: options.ModelRepo = None,
) -> None:
    """Measure accuracy, calibration and false flags, and find thresholds for your traffic."""
    import asyncio
    import json

    from feedsift.common.terminal import say, warn
    from feedsift.inference.engine import Engine
    from feedsift.inference.local import LocalEngine
    from feedsift.models.checkpoint import Checkpoint
    from feedsift.models.evaluation.evaluate import evaluate
    from feedsift.models.evaluation.report import figure_rows, write_report
    from feedsift.models.evaluation.torch_engine import TorchEngine
    from feedsift.settings import load_settings
    from feedsift.stack.shipped_models import prepare_local_engine

    if labelled is None and ordinary is None:
        raise typer.BadParameter("give a file of labelled posts, --ordinary, or both")
    if queue_size:
        if not (ordinary and posts_per_day):
            raise typer.BadParameter(
                "--queue-size needs --posts-per-day, and a sample in --ordinary"
            )
        # Flagged posts wait in the queue too, and keep their share of it.
        flagged_share = min(1, false_flag_rate / max(false_review_rate, 1e-9))
        false_review_rate = min(1, queue_size / posts_per_day)
        false_flag_rate = flagged_share * false_review_rate
    engine: Engine
    if model and Path(model).suffix:
        settings = load_settings()
        engine = TorchEngine(Checkpoint.open(model), settings.precision)
    else:
        settings = load_settings(model=model, model_repo=model_repo, engine="local")
        prepare_local_engine(settings)
        engine = LocalEngine(settings)
    files = {"labelled": labelled, "ordinary": ordinary, "images": images, "mix_of": mix_of}
    evaluation = asyncio.run(evaluate(engine, settings, fold=fold, **files))
    figures = evaluation.summary(false_flag_rate, false_review_rate)
    if evaluation.ordinary and false_review_rate * len(evaluation.ordinary) < 10:
        warn(
            "The sample is too small for so low a rate: under ten of its posts set the thresholds."
        )
    rows = (f"{name:<30}{value}" for name, value in figure_rows(figures))
    print(json.dumps(figures) if as_json else "\n".join(rows))
    write_report(report, evaluation, figures)
    say(f"Wrote {report}")


@app.command()
def explain(
    title: Annotated[str, Argument(help="The post's title.")],
    image: Annotated[Path, Argument(exists=True, dir_okay=False, help="Its image.")],
    model: Annotated[
        list[str] | None,
        Option(help="A checkpoint or shipped model. Give two to compare them. Default: mbert."),
    ] = None,
    out: Annotated[Path, Option(help="A .png, .svg or .pdf file.")] = Path("explanation.png"),
) -> None:
    """Draw the attention between a post's words and the image regions that mattered."""
    from feedsift.common.terminal import say
    from feedsift.errors import UnusableImage
    from feedsift.images.preparation import open_picture
    from feedsift.models.checkpoint import Checkpoint
    from feedsift.models.evaluation.attribution import explain
    from feedsift.models.evaluation.drawing import draw

    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("--out must end in .png, .svg or .pdf")
    data = image.read_bytes()
    try:
        picture = open_picture(data, 480)
    except UnusableImage as error:
        raise typer.BadParameter(f"{image} cannot be used: {error.problem}") from None
    checkpoints = [Checkpoint.open(name) for name in model or ["mbert"]]
    draw([explain(checkpoint, title, data) for checkpoint in checkpoints], title, picture, out)
    say(f"Wrote {out}")


@app.command()
def dataset(
    folder: Folder,
    extra: Extra = None,
    check: Annotated[bool, Option("--check", help="Only report; download nothing.")] = False,
) -> None:
    """Check a Fakeddit folder, and download its missing images. Run it again to go on."""
    import asyncio

    from feedsift.models.data.download import check_folder, counted, download_images
    from feedsift.settings import load_settings

    missing = check_folder(folder, extra or [])
    if missing and not check:
        outcomes = asyncio.run(download_images(folder, missing, load_settings()))
        print(f"Images: {counted(outcomes)}")
        if outcomes["unavailable"]:
            print("Run this again to retry those that were unavailable.")
