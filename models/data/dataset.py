"""Labelled examples from a folder laid out like the Fakeddit download."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from feedsift.common.image_folder import find_image
from feedsift.common.terminal import warn
from feedsift.errors import BadPost, FeedsiftError
from feedsift.reading import read_rows
from feedsift.records.mapping import FieldMapping
from feedsift.records.post import Deletion, Post
from feedsift.settings import load_settings

TRAINING_FILE = "multimodal_train.tsv"
IMAGES_FILE = "with_images.tsv"
VALIDATION_FILE = "multimodal_validate.tsv"
IMAGE_FOLDERS = ("public_image_set", "images")
FOLDS = 5


class Example(NamedTuple):
    post: Post
    label: int
    image: Path | None


def image_folder(folder: Path) -> Path:
    return next((folder / n for n in IMAGE_FOLDERS if (folder / n).is_dir()), folder / "images")


def training_files(folder: Path, *, titles_only: bool) -> list[Path]:
    for name in (TRAINING_FILE, VALIDATION_FILE):
        if not (folder / name).is_file():
            raise FeedsiftError(f"{folder} is not a Fakeddit folder: it has no {name}")
    # A title model leaves these out, so that a fusion learns how it does on unseen titles.
    if titles_only or not (folder / IMAGES_FILE).is_file():
        return [folder / TRAINING_FILE]
    return [folder / TRAINING_FILE, folder / IMAGES_FILE]


def fold_of(post_id: str) -> int:
    """The post's fold in cross-validation. It depends on the id alone, and never changes."""
    return zlib.crc32(post_id.encode()) % FOLDS


def read_examples(
    path: Path, ways: int, images: Path | None = None, *, ordinary: bool = False
) -> Iterator[Example]:
    """Reads labelled posts, and names and skips bad rows.

    With `ordinary`, no label is needed, and each post gets the one after the last class.
    """
    column = f"{ways}_way_label"
    for line, fields in read_rows(path, load_settings().encoding):
        try:
            if isinstance(fields, BadPost):
                raise fields
            if not ordinary and column not in fields:
                raise FeedsiftError(f"{path}, line {line}: there is no `{column}`")
            label = ways if ordinary else _label(fields[column], column, ways)
            post = FieldMapping().parse(fields, partial(find_image, images))
        except BadPost as error:
            warn(f"{path}, line {line}: {error}")
            continue
        if not isinstance(post, Deletion):
            yield Example(post, label, find_image(images, post.id))


def _label(value: object, column: str, ways: int) -> int:
    text = str(value).removesuffix(".0")
    if not text.isdecimal() or int(text) >= ways:
        raise BadPost(f"`{column}` must be a number from 0 to {ways - 1}, not {value!r:.40}")
    return int(text)
