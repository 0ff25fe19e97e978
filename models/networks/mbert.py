"""mBERT (multimodal BERT): the image joins the title as one more token."""

import torch
from torch import Tensor

from feedsift.models.spec import Spec

from .baseline import TitleLayer
from .blocks import (
    AttentionHook,
    Fusion,
    attention_bias,
    bert_layer,
    classifier,
    image_projection,
    or_blank,
    token_mask,
)
from .title_encoder import TitleEncoder


class MBert(Fusion):
    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        self.title = TitleLayer(spec, title)
        self.image = image_projection(image_width, self.title.width, spec)
        self.joint = bert_layer(self.title.width, spec.dropout)
        self.classifier = classifier(2 * self.title.width, spec)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        picture = self.image(or_blank(image, states, self.image.in_features))
        mask = token_mask(states)
        mask = torch.cat([torch.ones_like(mask[:, :1]), mask], 1)
        tokens = self.joint(torch.cat([picture, self.title(states)], 1), attention_bias(mask))
        return self.classifier(tokens[:, :2].flatten(1))

    def attention_hooks(self) -> list[AttentionHook]:
        attention = self.joint.get_submodule("attention.self")
        return [(attention, lambda output: output[1].mean(1)[:, 1:, :1])]
