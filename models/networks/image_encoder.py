"""A pretrained vision model: RGB bytes to the features that a fusion takes."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, linear
from transformers import AutoConfig, AutoImageProcessor, AutoModel, SiglipVisionModel

from feedsift.errors import FeedsiftError
from feedsift.models.spec import Spec

from .adapters import add_adapters
from .blocks import LOCATION, Layout
from .detectors import DETECTOR_SIZE, Detector, load_detector
from .hub import pretrained


class ImageEncoder(nn.Module):
    """Takes ResNets and other convolutional networks, ViT, DINOv2 and SigLIP."""

    mean: Tensor
    spread: Tensor

    def __init__(self, spec: Spec, layout: Layout) -> None:
        super().__init__()
        name = spec.image_encoder
        if name is None or (layout == "regions" and spec.detector is None):
            raise FeedsiftError(f"{spec.architecture} needs an image encoder and its detector")
        self.layout = layout
        self.regions = spec.regions
        self.is_siglip = pretrained(AutoConfig, name).model_type.startswith("siglip")
        kind = SiglipVisionModel if self.is_siglip else AutoModel
        self.backbone: Any = pretrained(kind, name, dtype=torch.float32)
        processor = pretrained(AutoImageProcessor, name)
        timm = getattr(processor, "data_config", None)
        mean, std = (
            (timm["mean"], timm["std"]) if timm else (processor.image_mean, processor.image_std)
        )
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(std)[:, None, None], persistent=False)
        self.backbone_size = min(224, getattr(self.backbone.config, "image_size", 224))
        self.detector: Detector | None = None
        if layout == "regions" and spec.detector:
            self.detector = load_detector(spec.detector)
        self.size: int = DETECTOR_SIZE if self.detector else self.backbone_size
        self.size = min(self.size, spec.image_size or self.size)
        self.requires_grad_(False).eval()
        if spec.image_adapter_rank:
            self._shrink(spec.image_adapter_rank)
        # The weights that distillation sets. Training on labels never changes them.
        self.adapted = {name for name, p in self.named_parameters() if p.requires_grad}
        self.requires_grad_(False)
        cells = self.grid(torch.zeros(1, self.size, self.size, 3, dtype=torch.uint8))
        self.width: int = cells.shape[2]
        rows = {"pooled": 1, "grid": cells.shape[1], "regions": 1 + spec.regions}[layout]
        self.shape = (rows, self.width + LOCATION * (layout == "regions"))

    def _shrink(self, rank: int) -> None:
        """Makes SigLIP take the picture at its own size, which needs fewer tokens."""
        if not self.is_siglip:
            raise FeedsiftError("only a SigLIP can be distilled to a smaller picture")
        embeddings, patch = self.backbone.embeddings, self.backbone.config.patch_size
        cells = (self.size // patch) ** 2
        places = embeddings.interpolate_pos_encoding(
            torch.zeros(1, cells, embeddings.embed_dim), self.size, self.size
        )
        embeddings.position_embedding = nn.Embedding.from_pretrained(places[0].contiguous(), False)
        embeddings.position_ids = torch.arange(cells)[None]
        self.backbone_size = self.size
        add_adapters(self.backbone.encoder.layers, rank)

    def blocks_for_int8(self) -> list[nn.Module]:
        """The parts that keep their accuracy in int8. Other encoders have none."""
        if self.is_siglip:
            return [*self.backbone.encoder.layers]
        config = self.backbone.config
        if config.model_type == "resnet" and config.hidden_act == "relu":
            # The first stage would bring nine tenths of the error, and hardly any speed.
            return [*self.backbone.encoder.stages[1:]]
        return []

    def train(self, mode: bool = True) -> "ImageEncoder":
        """Stays in eval mode, where a post's features do not depend on its batch."""
        return super().train(False)

    def forward(self, pixels: Tensor, boxes: Tensor | None = None) -> Tensor:
        """`boxes` are the detector's, if they are known already."""
        if self.detector and boxes is None:
            boxes = self.detector(pixels)
        return self.features(self.grid(pixels), boxes)

    def grid(self, pixels: Tensor) -> Tensor:
        """[batch, cells, width], row by row."""
        image = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.spread
        if image.shape[-1] != self.backbone_size:
            mode = "bicubic" if self.size < self.backbone_size else "bilinear"
            image = interpolate(image, self.backbone_size, mode=mode)
        states: Tensor = self.backbone(pixel_values=image).last_hidden_state
        if states.ndim == 4:
            return states.flatten(2).transpose(1, 2)
        return states[:, -(math.isqrt(int(states.shape[1])) ** 2) :]

    def features(self, grid: Tensor, boxes: Tensor | None) -> Tensor:
        if self.layout == "grid":
            return grid
        if boxes is None:
            if self.is_siglip:
                return self._attend(grid, torch.ones_like(grid[:, None, :, 0]))
            return grid.amax(1, keepdim=True)
        # As in ViLBERT, the first region is the whole image.
        whole = boxes.new_tensor([0, 0, 1, 1]).expand(boxes.shape[0], 1, 4)
        boxes = torch.cat([whole, boxes[:, : self.regions]], 1)
        area = (boxes[..., 2:3] - boxes[..., :1]) * (boxes[..., 3:] - boxes[..., 1:2])
        shares = cell_shares(boxes, math.isqrt(int(grid.shape[1])))
        regions = self._attend(grid, shares) if self.is_siglip else shares.to(grid.dtype) @ grid
        return torch.cat([regions.float(), boxes, area], -1)

    def _attend(self, grid: Tensor, shares: Tensor) -> Tensor:
        """SigLIP's own pooling, confined to each region."""
        head, attention = self.backbone.head, self.backbone.head.attention
        weights, biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
        query, key, value = (
            linear(inputs, weight, bias).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
            for inputs, weight, bias in zip((head.probe, grid, grid), weights, biases, strict=True)
        )
        scores = (query * key).sum(-1)[:, :, None] * attention.head_dim**-0.5
        focus = (scores + (shares[:, None] + 1e-9).log()).softmax(-1)
        pooled = attention.out_proj((focus.to(value.dtype) @ value).transpose(1, 2).flatten(2))
        return pooled + head.mlp(head.layernorm(pooled))


def cell_shares(boxes: Tensor, side: int) -> Tensor:
    """How much of each box lies in each cell of a square grid: [batch, boxes, cells]."""
    edges = torch.arange(side + 1, device=boxes.device) / side
    starts = torch.maximum(boxes[..., :2, None], edges[:-1])
    ends = torch.minimum(boxes[..., 2:, None], edges[1:])
    across, down = (ends - starts).clamp(min=0).unbind(-2)
    overlap = (down[..., :, None] * across[..., None, :]).flatten(-2)
    return overlap / overlap.sum(-1, keepdim=True).clamp(min=1e-9)
