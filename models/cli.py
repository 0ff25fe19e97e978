from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from feedsift import options

app = typer.Typer()

Folder = Annotated[Path, Argument(exists=True, file_okay=False, help="A Fakeddit folder.")]
Checkpoint = Annotated[str, Argument(help="A checkpoint file, or a shipped model's name.")]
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
        Path | None,
        Option(exists=True, file_okay=False, help="Everyday posts: train.tsv and validate.tsv."),
    ] = None,
    compact: Annotated[bool, Option("--compact", help="A small fusion on a title model.")] = False,
    title_model: Annotated[
        str | None,
        Option(help="For a compact model; `title` is the shipped one. Default: train one."),
    ] = None,
    member: Annotated[list[str] | None, Option(help="A checkpoint of an ensemble.")] = None,
    vilbert_weights: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Start from the 12-in-1 checkpoint.")
    ] = None,
    extra: Annotated[
        list[Path] | None, Option(exists=True, dir_okay=False, help="One more training file.")
    ] = None,
    fold: Fold = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    ways: Annotated[int | None, Option(help="2, 3 or 6 classes.")] = None,
    title_encoder: str | None = None,
    image_encoder: str | None = None,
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
    learning_rate: float | None = None,
    image_repeats: int | None = None,
    max_rows: Annotated[int | None, Option(help="Read only this many rows of each file.")] = None,
    seed: int | None = None,
) -> None:
    """Train a model, and calibrate it. Options that are not given come from its recipe."""
    given = dict(locals())
    from .jobs import plan_jobs
    from .training import Training

    for job in plan_jobs(**given):
        Training(job).run()


@app.command()
def export(
    checkpoint: Checkpoint,
    name: Annotated[str | None, Option(help="Default: the architecture's name.")] = None,
    model_repo: options.ModelRepo = None,
    backend: Annotated[
        Literal["python", "onnxruntime", "tensorrt"],
        Option(help="Whose configs to write. The GPU backends need NVIDIA's container."),
    ] = "python",
) -> None:
    """Add a 6-way checkpoint to the model repository, as a new version."""
    from feedsift.inference.repository import Repository
    from feedsift.settings import load_settings
    from feedsift.terminal import say

    from .checkpoint import Checkpoint
    from .export import export

    opened = Checkpoint.open(checkpoint)
    settings = load_settings(model=name or opened.header.spec.architecture, model_repo=model_repo)
    card = export(opened, settings.model, Repository(settings.repository), backend)
    say(f"Added {card.label} to {settings.repository}")
