"""A network as the two graphs that serve it, and their card."""

import torch
from torch import Tensor, nn

from feedsift.inference.card import ModelCard
from feedsift.inference.shipped import digest_of
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.networks import Network


class TitleGraph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        network, ids = self.network, ids.long()
        context = network.title_context(network.encode_title(ids), ids)
        return network.predict(context, None), context


class ImageGraph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, context: Tensor, pixels: Tensor) -> tuple[Tensor]:
        return (self.network.predict(context, self.network.encode_image(pixels)),)


@torch.no_grad()
def card_of(checkpoint: Checkpoint, network: Network, name: str) -> ModelCard:
    """Its version is 0 until a repository gives it one."""
    _, context = TitleGraph(network)(torch.from_numpy(network.tokenizer("a"))[None])
    return ModelCard(
        name=name,
        version=0,
        digest=digest_of(checkpoint.path),
        tokenizer=network.tokenizer.definition,
        pad_id=network.tokenizer.pad_id,
        context_shape=context.shape[1:],
        image_size=network.image_size,
        calibration=checkpoint.header.calibration,
    )
