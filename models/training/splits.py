"""Reads the posts of a training job, and says which of them are for what."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from feedsift.errors import FeedsiftError
from feedsift.models.data import dataset
from feedsift.models.data.corpus import Corpus, Rows
from feedsift.models.data.dataset import Example
from feedsift.models.networks import Network
from feedsift.records.labels import CLASSES

from .job import Job

_MAX_CALIBRATION_ROWS = 20_000


def read_corpus(job: Job, network: Network) -> Corpus:
    """Its parts are `training`, `validation`, `ordinary` and `ordinary validation`."""
    return Corpus(dict(_parts(job, with_images=bool(network.image_size))), network.tokenizer)


def split_rows(job: Job, corpus: Corpus) -> tuple[Rows, Rows]:
    """The rows to train on, and the rows to calibrate on."""
    limit = job.schedule.validation_rows or 10**9
    validation, spare = np.split(corpus.parts["validation"], [limit])
    rows = np.concatenate([corpus.parts["training"], spare])
    rows = np.setdiff1d(rows, corpus.with_image_in_fold(rows, job.fold), assume_unique=True)
    if not len(rows):
        raise FeedsiftError(f"{job.folder} has no posts to train on")
    return rows, validation[:_MAX_CALIBRATION_ROWS]


def natural_mix(job: Job) -> np.ndarray:
    """The share of each class in the validation file, which nobody has rebalanced."""
    ways, path = job.spec.ways, job.folder / dataset.VALIDATION_FILE
    counts = np.bincount([e.label for e in dataset.read_examples(path, ways)], minlength=ways)
    true = counts[CLASSES[ways].index("true")]
    if not 0 < true < counts.sum():
        raise FeedsiftError(f"{path} needs both true and fake posts")
    return (counts + 1) / (counts + 1).sum()


def _parts(job: Job, *, with_images: bool) -> Iterator[tuple[str, Iterable[Example]]]:
    spec = job.spec
    images = dataset.image_folder(job.folder) if with_images else None
    files = dataset.training_files(job.folder, titles_only=spec.architecture == "title")

    def read(path: Path) -> Iterable[Example]:
        examples = islice(dataset.read_examples(path, spec.ways, images), job.schedule.max_rows)
        return (e for e in examples if e.image) if spec.compact else examples

    def read_ordinary(name: str, wanted: bool) -> Iterable[Example]:
        if job.ordinary is None or not wanted:
            return ()
        examples = dataset.read_examples(job.ordinary / name, spec.ways, ordinary=True)
        return islice(examples, job.schedule.max_rows)

    yield "training", chain.from_iterable(map(read, [*files, *job.extra_files]))
    yield "validation", read(job.folder / dataset.VALIDATION_FILE)
    trains_titles = spec.ordinary and not spec.compact and not job.members
    yield "ordinary", read_ordinary("train.tsv", trains_titles)
    yield "ordinary validation", read_ordinary("validate.tsv", True)
