"""Reads the posts of a training job, and says which of them are for what."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from feedsift.errors import FeedsiftError
from feedsift.models.data import dataset
from feedsift.models.data.corpus import ORDINARY_VALIDATION, Corpus, Rows
from feedsift.models.data.dataset import Example
from feedsift.models.data.ordinary import ordinary_files
from feedsift.models.networks import Network
from feedsift.records.labels import CLASSES

from .job import Job

_MAX_CALIBRATION_ROWS = 20_000
_MOST_REPEATS = 3


def read_corpus(job: Job, network: Network) -> Corpus:
    """Its parts are `training`, `validation`, `ordinary`, and each ordinary validation file."""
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
    spec, max_rows = job.spec, job.schedule.max_rows
    images = dataset.image_folder(job.folder) if with_images else None
    files = dataset.training_files(job.folder, titles_only=spec.architecture == "title")

    def read(path: Path) -> Iterable[Example]:
        examples = map(
            _before_the_bar, islice(dataset.read_examples(path, spec.ways, images), max_rows)
        )
        return (e for e in examples if e.image) if spec.compact else examples

    def read_ordinary(path: Path) -> Iterable[Example]:
        folder = path.with_name("images") if path.with_name("images").is_dir() else None
        return islice(dataset.read_examples(path, spec.ways, folder, ordinary=True), max_rows)

    training = chain.from_iterable(map(read, [*files, *job.extra_files]))
    ordinary: Iterable[Example] = ()
    if spec.ordinary and not spec.compact and not job.members:
        streams = [
            [example for example in read_ordinary(path) if not example.image]
            for path in ordinary_files(job.ordinary, "train")
        ]
        ordinary = chain.from_iterable(_balanced(streams))
    yield "training", training
    yield "validation", read(job.folder / dataset.VALIDATION_FILE)
    yield "ordinary", ordinary
    for path in ordinary_files(job.ordinary, "validate") if job.ordinary else ():
        yield f"{ORDINARY_VALIDATION} {path}", read_ordinary(path)
    # Ordinary posts with pictures are too rare to train on, but the thresholds must hold for them.
    for path in ordinary_files(job.ordinary, "train") if job.ordinary else ():
        if path.with_name("images").is_dir():
            yield f"{ORDINARY_VALIDATION} {path}", (e for e in read_ordinary(path) if e.image)


def _balanced(streams: list[list[Example]]) -> Iterator[list[Example]]:
    """Repeats the smaller kinds of traffic, since the thresholds must hold for those too."""
    largest = max(map(len, streams))
    for stream in filter(None, streams):
        yield stream * min(_MOST_REPEATS, round((largest / len(stream)) ** 0.5))


def _before_the_bar(example: Example) -> Example:
    """In Fakeddit, one subreddit alone has text after a bar, which would give its class away."""
    title = example.post.title
    first = next((part for part in title.split("|") if part.strip()), title)
    return example if first == title else example._replace(post=replace(example.post, title=first))
