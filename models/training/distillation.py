"""Distils SigLIP's text encoder into the default model, so that it need not run when serving."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoTokenizer, SiglipTextModel

from feedsift.common.terminal import progress_bars
from feedsift.models.data.feature_file import FeatureFile
from feedsift.models.networks import FusionNetwork
from feedsift.models.networks.blocks import mean_token
from feedsift.models.networks.hub import pretrained
from feedsift.text.cleaning import clean_title

from .prompts import PROMPTS

DISTILLED_TITLES = 4000
_AT_ONCE = 16
_RIDGE = 0.2


@dataclass(frozen=True)
class Distilled:
    # For each class, its prompts in the image's space.
    prompts: list[Tensor]
    # The linear layer that takes a title's mean state to its place in that space, less the mean.
    weight: Tensor
    bias: Tensor


@torch.no_grad()
def distil_text_encoder(
    network: FusionNetwork, titles: list[str], folder: Path, title_weights: str
) -> Distilled | None:
    """Encodes the prompts, and fits a layer that imitates the text encoder on `titles`.

    The titles need no labels and no images. Returns None if the image encoder is not SigLIP.
    """
    name = network.spec.image_encoder or ""
    config = pretrained(AutoConfig, name)
    if config.model_type != "siglip" or not network.image_encoder:
        return None
    device, width = (
        network.title_encoder.embeddings.word_embeddings.weight.device,
        network.image_encoder.width,
    )

    @cache
    def text_encoder() -> tuple[Any, Any]:
        return pretrained(AutoTokenizer, name), pretrained(SiglipTextModel, name).to(device)

    def encode_with_siglip(texts: list[str]) -> Tensor:
        tokenizer, encoder = text_encoder()
        length = config.text_config.max_position_embeddings
        ids = tokenizer(texts, padding="max_length", max_length=length, truncation=True)[
            "input_ids"
        ]
        return normalize(encoder(torch.tensor(ids, device=device)).pooler_output.float(), dim=1)

    def encode_with_title_model(texts: list[str]) -> Tensor:
        ids = [torch.from_numpy(network.tokenizer(text)) for text in texts]
        padded = torch.nn.utils.rnn.pad_sequence(ids, True, network.tokenizer.pad_id)
        return mean_token(network.encode_title(padded.long().to(device)))

    def encoded(texts: list[str], encode: Any, key: str, size: int) -> Tensor:
        file = FeatureFile(folder, (key, *texts), (size,))
        with file.lock, progress_bars() as bars:
            file.keep(len(file))
            for start in bars.track(
                range(len(file), len(texts), _AT_ONCE), description="Encoding captions"
            ):
                file.append(encode(texts[start : start + _AT_ONCE]))
        return file.read(0, len(texts))

    titles = sorted(map(clean_title, titles), key=len)
    theirs = encoded(titles, encode_with_siglip, name, width).double()
    ours = encoded(
        titles, encode_with_title_model, title_weights, network.title_encoder.width
    ).double()
    with torch.autocast(device.type, enabled=False):
        centred = ours - ours.mean(0)
        spread = centred.T @ centred
        spread += _RIDGE * spread.diagonal().mean() * torch.eye(len(spread))
        weight = torch.linalg.solve(spread, centred.T @ (theirs - theirs.mean(0))).T
        bias = -weight @ ours.mean(0)
    # The layer's output is normalised, so its scale is free. This one suits half precision.
    scale = 1 / weight.abs().max().clamp(min=1e-12)
    prompts = [encoded(list(texts), encode_with_siglip, name, width) for texts in PROMPTS.values()]
    return Distilled(prompts, (scale * weight).float(), (scale * bias).float())
