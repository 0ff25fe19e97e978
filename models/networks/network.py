"""What training, evaluation and export need from any network."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from feedsift.models.spec import Spec
from feedsift.text.tokenizing import TitleTokenizer

from .activation_ranges import ActivationRanges
from .phrases import Phrases


class Network(nn.Module, ABC):
    """Encodes the title and the image apart, so that a title can be judged before any download.

    Training calls `forward`. Whatever judges a post calls `title_context` and then `predict`,
    which also count the title's phrases.
    """

    spec: Spec
    tokenizer: TitleTokenizer
    image_size: int | None
    # The parameters that did not come from a pretrained encoder, which a checkpoint stores.
    learned: set[str]
    phrases: Phrases | None
    # Of the image encoder and of the title encoder, if they are to be served in int8.
    ranges: ActivationRanges | None
    title_ranges: ActivationRanges | None

    @abstractmethod
    def encode_title(self, ids: Tensor) -> Tensor:
        """Turns token ids into states of [batch, tokens, width], which are zero at padding."""

    @abstractmethod
    def encode_image(self, pixels: Tensor) -> Tensor:
        """Turns RGB bytes into features of [batch, regions, width]. This is never trained."""

    @abstractmethod
    def classify(self, states: Tensor, image: Tensor | None) -> Tensor:
        """Gives the logits. They are the same for `states` and for their summary."""

    def summarise(self, states: Tensor) -> Tensor:
        """Keeps only as much of the title's states as `classify` needs."""
        return states

    def forward(self, title: Tensor, image: Tensor | None) -> Tensor:
        return self.classify(self.encode_title(title), image)

    def title_context(self, states: Tensor, ids: Tensor) -> Tensor:
        """All that `predict` needs of a title. The title graph passes this to the image graph."""
        context = self.summarise(states)
        if not self.phrases:
            return context
        # The image graph has no ids, so the phrases' evidence travels as one more column.
        evidence = self.phrases(ids)[:, None].expand(-1, context.shape[1], 1)
        return torch.cat([context.float(), evidence], 2)

    def predict(self, context: Tensor, image: Tensor | None) -> Tensor:
        """Gives the logits that a verdict is made from."""
        if not self.phrases:
            return self.classify(context, image)
        logits, evidence = self.classify(context[..., :-1], image).float(), context[:, 0, -1:]
        # Only the ordinary class moves, so phrases change `risk` and never `scores`.
        return torch.cat([logits[:, :-1], logits[:, -1:] - evidence], 1)
