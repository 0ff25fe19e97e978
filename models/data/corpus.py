"""Examples packed into arrays, and batches of tensors made from them."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from feedsift.text.tokenizing import TitleTokenizer

from . import filler
from .dataset import Example, fold_of
from .feature_file import FeatureFile

Rows = NDArray[np.int64]
NO_IMAGE = NO_STREAM = -1
# The names of these parts start with this, and end with their file.
ORDINARY_VALIDATION = "ordinary validation"


def sample(rows: Rows, count: int) -> Rows:
    """The same random choice each time."""
    return np.random.default_rng(0).permutation(rows)[:count]


class Batch(NamedTuple):
    """Rows of a corpus, with the image for each. `images` is None for a batch of titles alone."""

    rows: Rows
    images: Rows | None = None
    view: int = 0
    # If the titles are to be padded with everyday ones, the seed that chooses those.
    filler_seed: int | None = None


class Corpus:
    """Holds token ids and labels. Features, which are large, are read from disk by the batch."""

    def __init__(self, parts: dict[str, Iterable[Example]], tokenizer: TitleTokenizer) -> None:
        tokens, ends, labels, folds, images = (array("i") for _ in range(5))
        self.pad_id = tokenizer.pad_id
        self.image_paths: list[str] = []
        self.parts: dict[str, Rows] = {}
        for name, examples in parts.items():
            first = len(labels)
            for post, label, image in examples:
                ids = tokenizer(post.title)
                tokens.frombytes(ids[ids != self.pad_id].tobytes())
                ends.append(len(tokens))
                labels.append(label)
                folds.append(fold_of(post.id))
                images.append(len(self.image_paths) if image else NO_IMAGE)
                if image:
                    self.image_paths.append(str(Path(image).resolve()))
            self.parts[name] = np.arange(first, len(labels))
        self.tokens = np.asarray(tokens)
        self.lengths = np.diff(ends, prepend=0)
        self.starts = np.asarray(ends) - self.lengths
        self.labels = np.asarray(labels, dtype=np.int64)
        self.folds = np.asarray(folds)
        self.images = np.asarray(images, dtype=np.int64)
        # For each ordinary validation post, which kind of traffic it stands for.
        self.streams = np.full(len(labels), NO_STREAM)
        for stream, (name, rows) in enumerate(self.parts.items()):
            self.streams[rows] = stream if name.startswith(ORDINARY_VALIDATION) else NO_STREAM
        self.title_states: FeatureFile | None = None
        self.image_views: list[FeatureFile] = []

    @property
    def ordinary_validation(self) -> Rows:
        return np.flatnonzero(self.streams != NO_STREAM)

    def with_image(self, rows: Rows) -> Rows:
        return rows[self.images[rows] != NO_IMAGE]

    def with_image_in_fold(self, rows: Rows, fold: int | None) -> Rows:
        with_images = self.with_image(rows)
        return with_images[self.folds[with_images] == fold]

    def ids(self, rows: Rows, filler_seed: int | None = None) -> Tensor:
        titles = self._titles(rows)
        if filler_seed is not None:
            titles = filler.padded(titles, self._fillers, np.random.default_rng(filler_seed))
        lengths = np.array([*map(len, titles)])
        ids = np.full((len(rows), lengths.max()), self.pad_id)
        ids[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(titles)
        return torch.from_numpy(ids)

    def _titles(self, rows: Rows) -> list[filler.Tokens]:
        spans = zip(self.starts[rows], self.lengths[rows], strict=True)
        return [self.tokens[start : start + length] for start, length in spans]

    @cached_property
    def _fillers(self) -> list[filler.Tokens]:
        rows = self.parts["ordinary"]
        longest = max(filler.MOST_TOKENS, int(self.lengths[rows].min()))
        return sorted(self._titles(rows[self.lengths[rows] <= longest]), key=len)

    def id_batches(self, rows: Rows) -> Iterator[Tensor]:
        return (self.ids(rows[at]) for at in self.batches_by_length(rows, 4096))

    def tensors(self, batch: Batch, device: torch.device) -> tuple[Tensor, Tensor | None]:
        """The two arguments of `Network.forward`."""
        if self.title_states is None:
            title = self.ids(batch.rows, batch.filler_seed)
        else:
            spans = zip(self.starts[batch.rows], self.lengths[batch.rows], strict=True)
            title = pad_sequence([self.title_states.read(s, int(n)) for s, n in spans], True)
        if batch.images is None:
            return title.to(device), None
        image = torch.cat([self.image_views[batch.view].read(i, 1) for i in batch.images])
        return title.to(device), image.to(device)

    def batches_by_length(self, rows: Rows, size: int) -> Iterator[Rows]:
        """Positions in `rows`, grouped so that a batch needs little padding."""
        order = np.argsort(self.lengths[rows], kind="stable")
        return (order[start : start + size] for start in range(0, len(order), size))
