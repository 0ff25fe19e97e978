"""FiLM: the title scales and shifts the image's feature maps, block by block."""

import math

import torch
from torch import Tensor, nn

from feedsift.models.spec import Spec

from .blocks import Fusion, classifier, or_blank
from .title_encoder import TitleEncoder


class FilmBlock(nn.Module):
    def __init__(self, width: int, title_width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 1)
        self.look = nn.Conv2d(width, width, 3, padding=1)
        # The paper's batch norm would tie a post to its batch while training.
        self.norm = nn.GroupNorm(1, width, affine=False)
        self.film = nn.Linear(title_width, 2 * width)

    def forward(self, maps: Tensor, title: Tensor) -> Tensor:
        scale, shift = self.film(title)[..., None, None].chunk(2, 1)
        maps = self.mix(maps).relu()
        modulated: Tensor = (1 + scale) * self.norm(self.look(maps)) + shift
        return maps + modulated.relu()


class Film(Fusion):
    layout = "grid"

    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        width = spec.width or 128
        self.stem = nn.Linear(image_width, width)
        self.blocks = nn.ModuleList(FilmBlock(width, title.width) for _ in range(spec.depth or 4))
        self.classifier = classifier(width + title.width, spec)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        title = states[:, 0]
        cells = self.stem(or_blank(image, states, self.stem.in_features)).relu()
        maps = cells.transpose(1, 2).unflatten(2, (math.isqrt(int(cells.shape[1])), -1))
        for block in self.blocks:
            maps = block(maps, title)
        return self.classifier(torch.cat([maps.flatten(2).amax(2), title], 1))
