"""Several trained networks as one: the mean of their log-probabilities."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from feedsift.errors import FeedsiftError
from feedsift.models.spec import Spec

from .fusion_network import FusionNetwork
from .network import Network


class Ensemble(Network):
    """Concatenates its members' title states, and likewise their flattened image features."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.phrases = self.ranges = self.title_ranges = None
        self.networks = [FusionNetwork(member) for member in spec.members]
        self.members = nn.ModuleList(self.networks)
        self.tokenizer = self.networks[0].tokenizer
        if any(m.tokenizer.vocabulary() != self.tokenizer.vocabulary() for m in self.networks):
            raise FeedsiftError("the title encoders of an ensemble must share one vocabulary")
        self.image_size = max(member.image_size or 0 for member in self.networks) or None
        self.learned = {
            f"members.{index}.{name}" for index, m in enumerate(self.networks) for name in m.learned
        }
        self.requires_grad_(False)

    def encode_title(self, ids: Tensor) -> Tensor:
        return torch.cat([member.encode_title(ids) for member in self.networks], -1)

    def encode_image(self, pixels: Tensor) -> Tensor:
        seen = [
            m.encode_image(_resized(pixels, m.image_size)) for m in self.networks if m.image_size
        ]
        return torch.cat([features.flatten(1).float() for features in seen], 1)[:, None]

    def classify(self, states: Tensor, image: Tensor | None) -> Tensor:
        votes, start = [], 0
        widths = [member.title_encoder.width for member in self.networks]
        for member, own_states in zip(self.networks, states.split(widths, -1), strict=True):
            features = None
            if image is not None and member.image_encoder:
                rows, width = member.image_encoder.shape
                features = image[:, 0, start : start + rows * width].unflatten(1, (rows, width))
                start += rows * width
            votes.append(member.classify(own_states, features).float().log_softmax(1))
        return torch.stack(votes).mean(0)


def _resized(pixels: Tensor, size: int) -> Tensor:
    if pixels.shape[1] == size:
        return pixels
    return interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bilinear").permute(
        0, 2, 3, 1
    )
