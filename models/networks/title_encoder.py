"""A pretrained BERT-style encoder, split into a frozen lower part and a trained upper part."""

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from feedsift.errors import FeedsiftError
from feedsift.models.spec import Spec
from feedsift.text.tokenizing import TitleTokenizer

from .adapters import add_adapters
from .blocks import attention_bias
from .hub import pretrained


class TitleEncoder(nn.Module):
    """Token ids to token states. States are zero at padding, so they carry their own mask."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        # Adapters regularise by themselves, and dropout is slow on a CPU.
        dropout = 0.0 if spec.adapter_rank else spec.dropout
        bert = pretrained(
            AutoModel,
            spec.title_encoder,
            dtype=torch.float32,
            hidden_dropout_prob=dropout,
            attention_probs_dropout_prob=dropout,
        ).requires_grad_(False)
        if bert.config.model_type not in ("bert", "roberta", "xlm-roberta"):
            raise FeedsiftError(f"{spec.title_encoder} is not a BERT or RoBERTa encoder")
        tokenizer = pretrained(AutoTokenizer, spec.title_encoder)
        self.tokenizer = TitleTokenizer(
            tokenizer.backend_tokenizer.to_str(), tokenizer.pad_token_id
        )
        self.width: int = bert.config.hidden_size
        self.embeddings = bert.embeddings.requires_grad_(spec.train_embeddings)
        self.layers = nn.ModuleList(bert.encoder.layer)
        self.frozen_layers = max(0, len(self.layers) - spec.unfrozen_layers)
        for layer in self.layers[self.frozen_layers :]:
            if spec.adapter_rank:
                add_adapters(layer, spec.adapter_rank)
            else:
                layer.requires_grad_(True)

    def lower(self, ids: Tensor) -> Tensor:
        mask = ids != self.tokenizer.pad_id
        return _run(self.layers[: self.frozen_layers], self.embeddings(input_ids=ids), mask)

    def upper(self, states: Tensor, mask: Tensor) -> Tensor:
        return _run(self.layers[self.frozen_layers :], states, mask)

    def forward(self, ids: Tensor) -> Tensor:
        return self.upper(self.lower(ids), ids != self.tokenizer.pad_id)

    def remove_top_layers(self, count: int) -> nn.ModuleList:
        """Removes the top layers, for a fusion that runs them itself."""
        if count > len(self.layers):
            raise FeedsiftError(f"the title encoder has {len(self.layers)} layers, not {count}")
        self.layers, top = self.layers[:-count], self.layers[-count:]
        self.frozen_layers = min(self.frozen_layers, len(self.layers))
        return top

    def freeze(self) -> None:
        self.requires_grad_(False)
        self.frozen_layers = len(self.layers)


def _run(layers: nn.ModuleList, states: Tensor, mask: Tensor) -> Tensor:
    bias = attention_bias(mask)
    for layer in layers:
        states = layer(states, bias)
    return states * mask[..., None]
