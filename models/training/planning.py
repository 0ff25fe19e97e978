"""Turns the options of `feedsift train` into jobs, and refuses those that contradict each other."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from feedsift.common.terminal import warn
from feedsift.errors import FeedsiftError
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.spec import Schedule, Spec
from feedsift.settings import describe_invalid, load_settings

from .job import Job
from .recipes import recipe

# What a compact model takes from its title model.
_OF_THE_TITLE_MODEL = (
    "ways",
    "ordinary",
    "title_encoder",
    "int8_titles",
    "unfrozen_layers",
    "adapter_rank",
    "phrases",
)
_ALL_LAYERS = 1000


def plan_jobs(
    folder: Path,
    model: str,
    out: Path | None,
    ordinary: list[Path] | None,
    compact: bool,
    title_model: str | None,
    start_from: str | None,
    member: list[str] | None,
    vilbert_weights: Path | None,
    extra: list[Path] | None,
    fold: int | None,
    resume: bool,
    average_with: str | None = None,
    image_model: str | None = None,
    **changes: Any,
) -> Iterator[Job]:
    """Run each job before asking for the next: a compact model reads its title model's file."""
    earlier = Checkpoint.open(start_from) if start_from else None
    if earlier:
        kept = earlier.header.spec
        _require(
            not kept.compact and not kept.members, "--start-from takes a title or full-size model"
        )
        _require(
            model in ("default", kept.architecture),
            f"{earlier.path} is a `{kept.architecture}` model, so --model cannot be `{model}`",
        )
        model = kept.architecture
        changes["ordinary_seen"] = earlier.header.trained_on.get("ordinary")
    if vilbert_weights:
        _require(model == "vilbert" and not compact, "--vilbert-weights needs a full-size vilbert")
        # The file replaces all of BERT, so all of BERT must be saved.
        changes |= {"unfrozen_layers": _ALL_LAYERS, "train_embeddings": True, "adapter_rank": 0}
    spec, schedule = _recipe(model, compact, ordinary=bool(ordinary), **changes)
    _require(spec.compact or not title_model, "--title-model is for `default` and --compact")
    members = tuple(map(Checkpoint.open, member or ()))
    is_ensemble = model == "ensemble"
    _require(len(members) > 1 if is_ensemble else not members, "an ensemble needs two --member")
    job = Job(
        spec=_ensemble_of(members) if is_ensemble else spec,
        schedule=schedule,
        folder=folder,
        out=out or Path("checkpoints", f"{model}.safetensors"),
        cache=load_settings().cache_dir / "features",
        ordinary=tuple(ordinary or ()),
        extra_files=tuple(extra or ()),
        fold=fold,
        resume=resume,
        start_from=earlier,
        members=members,
        vilbert_weights=vilbert_weights,
    )
    if earlier:
        job = replace(job, spec=earlier.header.spec)
    if average_with:
        job = replace(job, average_with=(other := Checkpoint.open(average_with)))
        _require(
            job.spec.architecture == "title" and other.header.spec == job.spec,
            "--average-with takes a title model with the same options as this one",
        )
    job = _with_image_encoder(job, image_model)
    _require_options_kept(job, changes)
    _require(not job.out.is_dir(), f"--out must name a file, and {job.out} is a folder")
    if spec.compact:
        if title_model is None:
            shared = {
                name: changes.get(name) for name in (*_OF_THE_TITLE_MODEL, "max_rows", "seed")
            }
            spec, schedule = _recipe("title", False, **shared | {"ordinary": spec.ordinary})
            path = job.out.with_name(f"{job.out.stem}-title.safetensors")
            if not (resume and path.exists()):
                yield replace(job, spec=spec, schedule=schedule, out=path, image_model=None)
            title_model = str(path)
        job = _on_title_model(job, Checkpoint.open(title_model))
        _require_options_kept(job, changes)
    _require(
        bool(ordinary) or not job.spec.ordinary,
        "this builds on a model that knows ordinary posts, and needs --ordinary to calibrate",
    )
    if not ordinary:
        warn("Without --ordinary, this model will call many everyday posts fake.")
    yield job


def _require_options_kept(job: Job, options: dict[str, Any]) -> None:
    """A checkpoint that the job builds on fixes part of its spec, and must not do so unnoticed."""
    for name, value in job.spec:
        if options.get(name) not in (None, value) and not job.members:
            way_out = ", or give --distil-steps" if name == "image_size" and job.image_model else ""
            raise FeedsiftError(
                f"--{name.replace('_', '-')} {options[name]} does not fit the checkpoint that "
                f"this builds on, which has {value}. Leave it out{way_out}."
            )


def _recipe(model: str, compact: bool, **changes: Any) -> tuple[Spec, Schedule]:
    try:
        return recipe(model, compact=compact, **changes)
    except ValidationError as error:
        raise FeedsiftError(f"bad option {describe_invalid(error)}") from None


def _on_title_model(job: Job, base: Checkpoint) -> Job:
    _require(base.header.spec.architecture == "title", f"{base.path} is not a title model")
    inherited = base.header.spec.model_dump(include=set(_OF_THE_TITLE_MODEL))
    return replace(job, spec=job.spec.model_copy(update=inherited), title_model=base)


def _with_image_encoder(job: Job, image_model: str | None) -> Job:
    """Distilling takes hours, so `default` takes the shipped encoder unless told otherwise."""
    if job.spec.architecture != "default":
        _require(
            not (image_model or job.schedule.distil_steps),
            "--image-model and --distil-steps are for `default`",
        )
        return job
    if job.schedule.distil_steps:
        _require(not image_model, "give --image-model or --distil-steps, and not both")
        return job
    source = Checkpoint.open(image_model or "default")
    if source.header.spec.image_encoder != job.spec.image_encoder:
        _require(not image_model, f"{source.path} has another image encoder")
        return replace(job, spec=job.spec.model_copy(update={"image_adapter_rank": 0}))
    taken = source.header.spec.model_dump(include={"image_size", "image_adapter_rank"})
    return replace(job, spec=job.spec.model_copy(update=taken), image_model=source)


def _ensemble_of(members: tuple[Checkpoint, ...]) -> Spec:
    specs = tuple(member.header.spec for member in members)
    _require(not any(spec.members for spec in specs), "an ensemble cannot be a member")
    _require(
        len({(spec.ways, spec.ordinary) for spec in specs}) == 1,
        "the members must have the same classes: equal --ways, and --ordinary for all or none",
    )
    return Spec(
        architecture="ensemble", ways=specs[0].ways, ordinary=specs[0].ordinary, members=specs
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise FeedsiftError(message)
