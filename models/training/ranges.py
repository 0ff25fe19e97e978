"""Measures what the encoders meet on a sample of the training posts, for their int8 graphs."""

import numpy as np
import torch
from accelerate import Accelerator

from feedsift.models.data.corpus import Corpus, Rows, sample
from feedsift.models.data.renditions import load_rendition
from feedsift.models.networks import Network

_IMAGES = 200
_TITLES = 2000
_TITLES_AT_ONCE = 100


def measure_image_ranges(
    network: Network, corpus: Corpus, rows: Rows, accelerator: Accelerator
) -> None:
    """Half of the sample is shown in a coarser rendition."""

    def encode_all() -> None:
        for number, image in enumerate(corpus.images[sample(corpus.with_image(rows), _IMAGES)]):
            pixels = load_rendition(corpus.image_paths[image], network.image_size or 0, number % 2)
            network.encode_image(torch.tensor(pixels)[None].to(accelerator.device))

    if network.ranges:
        with accelerator.autocast():
            network.ranges.measure(encode_all)


def measure_title_ranges(
    network: Network, corpus: Corpus, rows: Rows, accelerator: Accelerator
) -> None:
    def encode_all() -> None:
        chosen = sample(np.concatenate([rows, corpus.parts["ordinary"]]), _TITLES)
        for at in corpus.batches_by_length(chosen, _TITLES_AT_ONCE):
            network.encode_title(corpus.ids(chosen[at]).to(accelerator.device))

    if network.title_ranges:
        with accelerator.autocast():
            network.title_ranges.measure(encode_all)
