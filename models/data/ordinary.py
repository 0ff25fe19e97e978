"""Everyday posts that nobody labelled. Each file stands for one kind of traffic."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from feedsift.errors import FeedsiftError


def ordinary_files(
    folders: Iterable[Path], split: Literal["train", "validate", "test"]
) -> list[Path]:
    """The files of a split, named like `train.tsv` or `bluesky_train.jsonl`."""
    files = [
        path
        for folder in folders
        for path in sorted(folder.iterdir())
        if path.is_file() and path.name.partition(".")[0].rpartition("_")[2].lower() == split
    ]
    if not files:
        raise FeedsiftError(f"--ordinary needs a file named like {split}.tsv or my_{split}.jsonl")
    return files
