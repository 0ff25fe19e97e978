"""What a network attended to, and which words and image regions its answer rested on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from feedsift.errors import FeedsiftError
from feedsift.images.preparation import prepare_image
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.networks import FusionNetwork
from feedsift.models.networks.blocks import LOCATION, AttentionHook
from feedsift.models.networks.image_encoder import cell_shares
from feedsift.records.labels import CLASSES

_CELLS = 7


@dataclass(frozen=True)
class Explanation:
    name: str
    scores: dict[str, float]
    words: list[str]
    # Gradient times embedding, towards the top class.
    word_weights: np.ndarray
    # How much the top class loses when a part of the image is covered.
    cell_weights: np.ndarray
    # [words, regions], for architectures in which words attend to the image.
    attention: np.ndarray | None
    # [regions, cells]: where each region is.
    region_cells: np.ndarray
    boxes: np.ndarray | None


def explain(checkpoint: Checkpoint, title: str, image: bytes) -> Explanation:
    network = checkpoint.network()
    if not isinstance(network, FusionNetwork) or not network.image_encoder or not network.fusion:
        raise FeedsiftError(f"{checkpoint.path} must be a single model that looks at images")
    encoder = network.image_encoder
    words = network.tokenizer.tokens(title)
    ids = torch.from_numpy(network.tokenizer(title))[None, : len(words)].long()
    pixels = torch.tensor(prepare_image(image, encoder.size))[None]
    found = encoder.detector(pixels) if encoder.detector else None
    grid = encoder.grid(pixels)
    features = encoder.features(grid, found)
    # At the embeddings, because later states have mixed the words with each other.
    embedded: list[Tensor] = []
    network.title_encoder.embeddings.register_forward_hook(
        lambda _module, _inputs, output: embedded.append(output.requires_grad_())
    )
    maps: list[Tensor] = []
    for hook in network.fusion.attention_hooks():
        _record(hook, maps)
    logits = network(ids, features)

    ways = network.spec.ways
    scores = checkpoint.header.calibration.image.scores(logits.detach().numpy())[0]
    top = int(scores.argmax())

    def margin(logits: Tensor) -> Tensor:
        return logits[0, top] - logits[0, :ways].mean()

    (by_word,) = torch.autograd.grad(margin(logits), embedded[0])
    attention = torch.stack(maps).mean(0)[0].detach().numpy() if maps else None
    with torch.no_grad():
        states = network.encode_title(ids)
        cell_weights = _occlusion_weights(
            pixels, lambda seen: margin(network.classify(states, encoder(seen, found)))
        )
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
        attention=attention,
        region_cells=region_cells.numpy(),
        boxes=None if boxes is None else boxes[0].numpy(),
    )


def _occlusion_weights(pixels: Tensor, margin_of: Callable[[Tensor], Tensor]) -> Tensor:
    """Covers each part of the image in turn, and measures how much the top class loses.

    Gradients would instead point at the empty patches in which a ViT keeps its summary.
    """
    whole, losses, covers = (
        margin_of(pixels),
        torch.zeros(_CELLS, _CELLS),
        torch.zeros(_CELLS, _CELLS),
    )
    edges = [pixels.shape[1] * cell // _CELLS for cell in range(_CELLS + 1)]
    for top, left in product(range(_CELLS - 1), repeat=2):
        covered = pixels.clone()
        covered[:, edges[top] : edges[top + 2], edges[left] : edges[left + 2]] = 128
        losses[top : top + 2, left : left + 2] += whole - margin_of(covered)
        covers[top : top + 2, left : left + 2] += 1
    return (losses / covers).relu().flatten()


def _record(hook: AttentionHook, maps: list[Tensor]) -> None:
    module, extract = hook
    module.register_forward_hook(lambda _module, _inputs, output: maps.append(extract(output)))
