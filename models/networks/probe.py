"""The default model's fusion: a linear layer over three kinds of feature of the image."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from feedsift.models.spec import Spec

from .blocks import Fusion, mean_token, zero
from .title_encoder import TitleEncoder

MAX_PROMPTS = 16


class Probe(Fusion):
    """Its features are the image's vector, and its similarity to prompts and to the title.

    One linear layer carries the title into the image's space. It imitates SigLIP's text encoder,
    which therefore need not run when serving. `probe_fitting` sets all the weights.
    """

    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(image_width))
        self.prompts = nn.Linear(image_width, spec.outputs * MAX_PROMPTS)
        self.as_caption = nn.Linear(title.width, image_width)
        self.linear = nn.Linear(image_width + spec.outputs + 1, spec.outputs)
        zero(self)

    def picture(self, image: Tensor) -> Tensor:
        """The first region is the whole picture. Its location is left out."""
        return normalize(image[:, 0, : self.centre.shape[0]], dim=1)

    def features(self, states: Tensor, image: Tensor) -> Tensor:
        picture = self.picture(image) - self.centre
        classes = self.linear.out_features
        by_prompts = self.prompts(picture).reshape(-1, classes, MAX_PROMPTS).logsumexp(2)
        caption = normalize(self.as_caption(mean_token(states)), dim=1, eps=1e-6)
        return torch.cat([picture, by_prompts, (picture * caption).sum(1, keepdim=True)], 1)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        assert image is not None
        return self.linear(self.features(states, image))

    def summarise(self, states: Tensor) -> Tensor:
        return mean_token(states)[:, None]
