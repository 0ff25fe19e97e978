"""The study's baseline, Fakeddit's other ways to combine, and the text-only ablation."""

import torch
from torch import Tensor, nn

from feedsift.models.spec import Spec

from .blocks import (
    Fusion,
    attention_bias,
    bert_layer,
    classifier,
    image_projection,
    or_blank,
    project,
    token_mask,
)
from .title_encoder import TitleEncoder


class TitleLayer(nn.Module):
    """One more BERT layer on top of the encoder."""

    def __init__(self, spec: Spec, title: TitleEncoder) -> None:
        super().__init__()
        self.width = spec.width or title.width
        self.narrow = project(title.width, self.width)
        self.layer = bert_layer(self.width, spec.dropout)

    def forward(self, states: Tensor) -> Tensor:
        return self.layer(self.narrow(states), attention_bias(token_mask(states)))


class TextOnly(Fusion):
    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        self.title = TitleLayer(spec, title)
        self.classifier = classifier(self.title.width, spec)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        return self.classifier(self.title(states)[:, 0])


class Baseline(Fusion):
    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        self.combine = spec.combine
        self.title = TitleLayer(spec, title)
        self.image = image_projection(image_width, self.title.width, spec)
        self.classifier = classifier(
            self.title.width * (2 if spec.combine == "concat" else 1), spec
        )

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        picture = self.image(or_blank(image, states, self.image.in_features))[:, 0]
        both = torch.stack([self.title(states)[:, 0], picture], 1)
        match self.combine:
            case "concat":
                joined = both.flatten(1)
            case "add":
                joined = both.sum(1)
            case "max":
                joined = both.amax(1)
            case "mean":
                joined = both.mean(1)
        return self.classifier(joined)
