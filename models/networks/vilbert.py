"""ViLBERT: a text stream and a vision stream, joined by co-attention.

Modules have the names of facebookresearch/vilbert-multi-task, so that its weights load.
"""

from torch import Tensor, nn
from transformers.models.bert.modeling_bert import BertIntermediate, BertOutput

from feedsift.models.spec import Spec

from .blocks import (
    LOCATION,
    AttentionHook,
    Fusion,
    attention_bias,
    bert_layer,
    classifier,
    layer_config,
    or_blank,
    project,
    token_mask,
    zero,
)
from .title_encoder import TitleEncoder

_HEADS = 8


class RegionEmbeddings(nn.Module):
    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.image_embeddings = nn.Linear(features, width)
        self.image_location_embeddings = nn.Linear(LOCATION, width)
        self.LayerNorm = nn.LayerNorm(width, eps=1e-12)
        self.dropout = nn.Dropout(dropout)

    def forward(self, regions: Tensor) -> Tensor:
        what = self.image_embeddings(regions[..., :-LOCATION])
        where = self.image_location_embeddings(regions[..., -LOCATION:])
        return self.dropout(self.LayerNorm(what + where))


class CoAttention(nn.Module):
    """Each stream's queries meet the other's keys and values. 1 is vision and 2 is text."""

    def __init__(self, width: int, text_width: int, dropout: float) -> None:
        super().__init__()
        self.query1, self.key1, self.value1 = (nn.Linear(width, width) for _ in range(3))
        self.query2, self.key2, self.value2 = (nn.Linear(text_width, width) for _ in range(3))
        self.dropout = nn.Dropout(dropout)

    def forward(self, vision: Tensor, text: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        read, _ = self._attend(self.query1(vision), self.key2(text), self.value2(text), bias)
        seen, weights = self._attend(self.query2(text), self.key1(vision), self.value1(vision), 0)
        return read, seen, weights

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | int
    ) -> tuple[Tensor, Tensor]:
        query, key, value = (
            t.unflatten(-1, (_HEADS, -1)).transpose(1, 2) for t in (query, key, value)
        )
        weights = (query @ key.transpose(2, 3) * query.shape[-1] ** -0.5 + bias).softmax(-1)
        return (self.dropout(weights) @ value).transpose(1, 2).flatten(2), weights


class Connection(nn.Module):
    def __init__(self, width: int, text_width: int, dropout: float) -> None:
        super().__init__()
        self.biattention = CoAttention(width, text_width, dropout)
        self.biOutput = nn.ModuleDict(
            {
                "dense1": nn.Linear(width, width),
                "LayerNorm1": nn.LayerNorm(width, eps=1e-12),
                "dense2": nn.Linear(width, text_width),
                "LayerNorm2": nn.LayerNorm(text_width, eps=1e-12),
            }
        )
        self.dropout = nn.Dropout(dropout)
        vision, text = (
            layer_config(width, dropout, _HEADS, width),
            layer_config(text_width, dropout),
        )
        self.v_intermediate, self.v_output = BertIntermediate(vision), BertOutput(vision)
        self.t_intermediate, self.t_output = BertIntermediate(text), BertOutput(text)

    def forward(self, vision: Tensor, text: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        read, seen, _ = self.biattention(vision, text, bias)
        out = self.biOutput
        vision = out["LayerNorm1"](vision + self.dropout(out["dense1"](read)))
        text = out["LayerNorm2"](text + self.dropout(out["dense2"](seen)))
        return (
            self.v_output(self.v_intermediate(vision), vision),
            self.t_output(self.t_intermediate(text), text),
        )


class Vilbert(Fusion):
    """The text stream is the title encoder's top layers; in a compact model, new narrow ones."""

    layout = "regions"

    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        width, depth, dropout = spec.width or 1024, spec.depth or 6, spec.dropout
        text_width = width if spec.compact else title.width
        self.region_width = image_width + LOCATION
        self.narrow = project(title.width, text_width)
        self.v_embeddings = RegionEmbeddings(image_width, width, dropout)
        if spec.compact:
            self.layer = nn.ModuleList(bert_layer(width, dropout) for _ in range(depth))
        else:
            self.layer = title.remove_top_layers(depth)
        self.v_layer = nn.ModuleList(
            bert_layer(width, dropout, _HEADS, width) for _ in range(depth)
        )
        self.c_layer = nn.ModuleList(Connection(width, text_width, dropout) for _ in range(depth))
        self.t_pooler = nn.ModuleDict({"dense": nn.Linear(text_width, width)})
        self.v_pooler = nn.ModuleDict({"dense": nn.Linear(width, width)})
        self.classifier = classifier(width, spec)
        if not spec.compact:
            # New layers would otherwise bury what BERT knows, and the product would start near 0.
            for connection in self.c_layer:
                zero(connection.get_submodule("biOutput.dense2"))
                zero(connection.get_submodule("t_output.dense"))
            nn.init.ones_(self.v_pooler.get_parameter("dense.bias"))

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        bias = attention_bias(token_mask(states))
        text = self.narrow(states)
        vision = self.v_embeddings(or_blank(image, states, self.region_width))
        for connect, read, see in zip(self.c_layer, self.layer, self.v_layer, strict=True):
            vision, text = connect(vision, text, bias)
            vision, text = see(vision), read(text, bias)
        pooled = (
            self.t_pooler["dense"](text[:, 0]).relu() * self.v_pooler["dense"](vision[:, 0]).relu()
        )
        return self.classifier(pooled)

    def attention_hooks(self) -> list[AttentionHook]:
        layers = (layer.get_submodule("biattention") for layer in self.c_layer)
        return [(layer, lambda output: output[2].mean(1)) for layer in layers]
