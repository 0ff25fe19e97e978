"""The contract of a fusion, and the pieces that several architectures use."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from torch import Tensor, nn
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertLayer

from feedsift.models.spec import Spec

# One vector for the image, its grid of cells, or detected regions that end in their location.
Layout = Literal["pooled", "grid", "regions"]
LOCATION = 5
AttentionHook = tuple[nn.Module, Callable[[Any], Tensor]]


class Fusion(nn.Module, ABC):
    """Joins a title's token states with an image's features, and gives class logits.

    `states` is [batch, tokens, width] and zero at padding; the result must not depend on how
    much padding there is. `image` is [batch, regions, features], or None for no image.
    """

    layout: ClassVar[Layout] = "pooled"

    @abstractmethod
    def forward(self, states: Tensor, image: Tensor | None) -> Tensor: ...

    def summarise(self, states: Tensor) -> Tensor:
        """The part of `states` that `forward` needs, which is what travels between graphs."""
        return states

    def attention_hooks(self) -> list[AttentionHook]:
        """Modules whose output holds attention, each with a way to [batch, tokens, regions]."""
        return []


def token_mask(states: Tensor) -> Tensor:
    return states.abs().amax(-1) > 0


def attention_bias(mask: Tensor) -> Tensor:
    # Finite in half precision, and still zero after a softmax.
    return (~mask)[:, None, None, :].float() * -1e4


def mean_token(states: Tensor) -> Tensor:
    return states.sum(1) / token_mask(states).sum(1, keepdim=True).clamp(min=1)


def or_blank(image: Tensor | None, states: Tensor, features: int) -> Tensor:
    """A missing image is one region of zeros, as in the study's ablation."""
    return states.new_zeros(states.shape[0], 1, features) if image is None else image


def layer_config(width: int, dropout: float, heads: int = 0, inner: int = 0) -> BertConfig:
    return BertConfig(
        hidden_size=width,
        num_attention_heads=heads or max(2, width // 64),
        intermediate_size=inner or 4 * width,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        # Eager attention returns its weights, which `explain` draws.
        attn_implementation="eager",
    )


def bert_layer(width: int, dropout: float, heads: int = 0, inner: int = 0) -> nn.Module:
    return BertLayer(layer_config(width, dropout, heads, inner))


def project(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)


def zero(module: nn.Module) -> None:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)


def image_projection(inputs: int, outputs: int, spec: Spec) -> nn.Linear:
    """At full size it starts blind, so that a post with an image starts as good as its title."""
    linear = nn.Linear(inputs, outputs)
    if not spec.compact:
        nn.init.zeros_(linear.weight)
    return linear


def classifier(inputs: int, spec: Spec) -> nn.Module:
    linear = nn.Linear(inputs, spec.outputs)
    if spec.compact:
        # So that it starts as its title model.
        zero(linear)
    return nn.Sequential(nn.Dropout(spec.dropout), linear)
