"""Several trained networks as one: the mean of their log-probabilities."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from feedsift.errors import FeedsiftError

from ..spec import Spec
from .network import Network
from .single import Single


class Ensemble(Network):
    """The members' states travel side by side, and their image features end to end."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.phrases = self.ranges = None
        self.singles = [Single(member) for member in spec.members]
        self.members = nn.ModuleList(self.singles)
        self.tokenizer = self.singles[0].tokenizer
        if any(m.tokenizer.vocabulary() != self.tokenizer.vocabulary() for m in self.singles):
            raise FeedsiftError("the title encoders of an ensemble must share one vocabulary")
        self.image_size = max(member.image_size or 0 for member in self.singles) or None
        self.learned = {
            f"members.{index}.{name}" for index, m in enumerate(self.singles) for name in m.learned
        }
        self.requires_grad_(False)

    def read(self, ids: Tensor) -> Tensor:
        return torch.cat([member.read(ids) for member in self.singles], -1)

    def see(self, pixels: Tensor) -> Tensor:
        seen = [m.see(_resized(pixels, m.image_size)) for m in self.singles if m.image_size]
        return torch.cat([features.flatten(1).float() for features in seen], 1)[:, None]

    def decide(self, states: Tensor, image: Tensor | None) -> Tensor:
        votes, start = [], 0
        widths = [member.title_encoder.width for member in self.singles]
        for member, own_states in zip(self.singles, states.split(widths, -1), strict=True):
            features = None
            if image is not None and member.image_encoder:
                rows, width = member.image_encoder.shape
                features = image[:, 0, start : start + rows * width].unflatten(1, (rows, width))
                start += rows * width
            votes.append(member.decide(own_states, features).float().log_softmax(1))
        return torch.stack(votes).mean(0)


def _resized(pixels: Tensor, size: int) -> Tensor:
    if pixels.shape[1] == size:
        return pixels
    return interpolate(pixels.permute(0, 3, 1, 2).float(), size, mode="bilinear").permute(
        0, 2, 3, 1
    )
