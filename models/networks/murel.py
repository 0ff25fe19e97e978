"""MuRel: cells that fuse the title with each region bilinearly, and relate regions in pairs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from feedsift.models.spec import Spec

from .blocks import LOCATION, Fusion, or_blank
from .title_encoder import TitleEncoder


class Block(nn.Module):
    """Block-superdiagonal bilinear fusion. The two inputs broadcast against each other."""

    def __init__(self, inputs: tuple[int, int], outputs: int, size: int, chunks: int, rank: int):
        super().__init__()
        chunk = max(2, size // chunks)
        self.chunks, self.chunk, self.rank = chunks, chunk, rank
        self.into = nn.ModuleList(nn.Linear(width, chunks * chunk) for width in inputs)
        self.factors = nn.Parameter(torch.randn(2, chunks, chunk, rank * chunk) * chunk**-0.5)
        self.offsets = nn.Parameter(torch.zeros(2, chunks, rank * chunk))
        self.out = nn.Linear(chunks * chunk, outputs)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        product = self._expand(first, 0) * self._expand(second, 1)
        joined = product.reshape(-1, self.chunks, self.rank, self.chunk).sum(2)
        # A signed square root, with a slope that stays finite at zero.
        joined = normalize(joined * (joined.abs() + 1e-2).rsqrt(), dim=2, eps=1e-4)
        return self.out(joined.reshape(*product.shape[:-1], self.chunks * self.chunk))

    def _expand(self, inputs: Tensor, side: int) -> Tensor:
        chunks = self.into[side](inputs).reshape(-1, self.chunks, self.chunk).transpose(0, 1)
        expanded: Tensor = (chunks @ self.factors[side]).transpose(0, 1) + self.offsets[side]
        return expanded.reshape(*inputs.shape[:-1], self.chunks * self.rank * self.chunk)


class Murel(Fusion):
    """The chained cells share their weights."""

    layout = "regions"

    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        width, size = title.width, spec.width or 1000
        chunks = max(1, size // 50)
        self.cells = spec.depth or 1
        self.regions = nn.Linear(image_width, width)
        self.fuse = Block((width, width), width, size, chunks, rank=15)
        self.pairwise = spec.pairwise
        if spec.pairwise:
            self.relate_boxes = Block((4, 4), width, size // 5, chunks=5, rank=5)
            self.relate_features = Block((width, width), width, size // 5, chunks=5, rank=5)
        self.dropout = nn.Dropout(spec.dropout)
        self.classifier = Block((width, width), spec.outputs, size, chunks, rank=15)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        image = or_blank(image, states, self.regions.in_features + LOCATION)
        title, boxes = states[:, :1], image[..., -LOCATION:-1]
        regions = self.regions(image[..., :-LOCATION])
        if self.pairwise:
            placement = self.relate_boxes(boxes[:, :, None], boxes[:, None])
        for _ in range(self.cells):
            fused = self.fuse(title, regions)
            if self.pairwise:
                relations = placement + self.relate_features(fused[:, :, None], fused[:, None])
                fused = fused + relations.amax(2)
            regions = regions + fused
        return self.classifier(self.dropout(title[:, 0]), self.dropout(regions.mean(1)))
