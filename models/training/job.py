"""Everything that one training run is given."""

from dataclasses import dataclass
from pathlib import Path

from feedsift.models.checkpoint import Checkpoint
from feedsift.models.spec import Schedule, Spec


@dataclass(frozen=True)
class Job:
    spec: Spec
    schedule: Schedule
    folder: Path
    out: Path
    cache: Path
    ordinary: tuple[Path, ...] = ()
    extra_files: tuple[Path, ...] = ()
    # Posts with images in this fold are not used at all, so that they can measure the result.
    fold: int | None = None
    resume: bool = False
    start_from: Checkpoint | None = None
    average_with: Checkpoint | None = None
    title_model: Checkpoint | None = None
    # The checkpoint whose distilled image encoder is taken over.
    image_model: Checkpoint | None = None
    members: tuple[Checkpoint, ...] = ()
    vilbert_weights: Path | None = None
