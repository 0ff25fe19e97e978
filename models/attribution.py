"""What a network attended to, and which words and image regions its answer rested on."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from feedsift.errors import FeedsiftError
from feedsift.images import prepare_image
from feedsift.labels import CLASSES

from .checkpoint import Checkpoint
from .networks import Single
from .networks.blocks import LOCATION, Tap
from .networks.image_encoder import cell_shares


@dataclass(frozen=True)
class Explanation:
    name: str
    scores: dict[str, float]
    words: list[str]
    # Gradient times activation, towards the top class.
    word_weights: np.ndarray
    cell_weights: np.ndarray
    # [words, regions], for architectures in which words attend to the image.
    attention: np.ndarray | None
    # [regions, cells]: where each region is.
    region_cells: np.ndarray
    boxes: np.ndarray | None


def explain(checkpoint: Checkpoint, title: str, image: bytes) -> Explanation:
    network = checkpoint.network()
    if not isinstance(network, Single) or not network.image_encoder or not network.fusion:
        raise FeedsiftError(f"{checkpoint.path} must be a single model that looks at images")
    encoder = network.image_encoder
    words = network.tokenizer.pieces(title)
    ids = torch.from_numpy(network.tokenizer(title))[None, : len(words)].long()
    pixels = torch.tensor(prepare_image(image, encoder.size))[None]
    grid = encoder.grid(pixels).requires_grad_()
    features = encoder.features(grid, encoder.detector(pixels) if encoder.detector else None)
    # At the embeddings, because later states have mixed the words with each other.
    embedded: list[Tensor] = []
    network.title_encoder.embeddings.register_forward_hook(
        lambda _module, _inputs, output: embedded.append(output.requires_grad_())
    )
    maps: list[Tensor] = []
    for tap in network.fusion.attention_taps():
        _record(tap, maps)
    logits = network(ids, features)

    ways = network.spec.ways
    scores = checkpoint.header.calibration.image.scores(logits.detach().numpy())[0]
    margin = logits[0, int(scores.argmax())] - logits[0, :ways].mean()
    by_word, by_cell = torch.autograd.grad(margin, [embedded[0], grid])
    cell_weights = (by_cell * grid)[0].sum(-1).relu().detach()
    boxes = None
    if encoder.layout == "regions":
        boxes = features[:, :, -LOCATION:-1].detach()
        region_cells = cell_shares(boxes, math.isqrt(grid.shape[1]))[0]
    elif encoder.layout == "grid":
        region_cells = torch.eye(grid.shape[1])
    else:
        region_cells = cell_weights[None]
    return Explanation(
        name=checkpoint.path.stem,
        scores=dict(zip(CLASSES[ways], scores.tolist(), strict=True)),
        words=words,
        word_weights=(by_word * embedded[0])[0].sum(-1).detach().numpy(),
        cell_weights=cell_weights.numpy(),
        attention=torch.stack(maps).mean(0)[0].detach().numpy() if maps else None,
        region_cells=region_cells.numpy(),
        boxes=None if boxes is None else boxes[0].numpy(),
    )


def _record(tap: Tap, maps: list[Tensor]) -> None:
    module, extract = tap
    module.register_forward_hook(lambda _module, _inputs, output: maps.append(extract(output)))
