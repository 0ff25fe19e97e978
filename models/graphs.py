"""A network as the two graphs that serve it, and an engine that runs them in torch."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from feedsift.inference.card import ModelCard, Part
from feedsift.inference.engine import InProcessEngine
from feedsift.inference.repository import digest_of
from feedsift.model_repo.backend.splitting import Tensors

from .checkpoint import Checkpoint
from .networks import Network
from .networks.phrases import with_phrases
from .trainer import make_accelerator


class TitleGraph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        context = self.network.summarise(self.network.read(ids.long()))
        logits = self.network.decide(context, None)
        if not self.network.phrases:
            return logits, context
        # The image graph has no ids, so this travels as one more column of the context.
        evidence = self.network.phrases(ids.long())
        column = evidence[:, None].expand(-1, context.shape[1], 1)
        return with_phrases(logits, evidence), torch.cat([context, column], 2)


class ImageGraph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, context: Tensor, pixels: Tensor) -> tuple[Tensor]:
        image = self.network.see(pixels)
        if not self.network.phrases:
            return (self.network.decide(context, image),)
        return (with_phrases(self.network.decide(context[..., :-1], image), context[:, 0, -1:]),)


@torch.no_grad()
def card_of(checkpoint: Checkpoint, network: Network, name: str) -> ModelCard:
    """Its version is 0 until a repository gives it one."""
    _, context = TitleGraph(network)(torch.from_numpy(network.tokenizer("a"))[None])
    return ModelCard(
        name=name,
        version=0,
        digest=digest_of(checkpoint.path),
        tokenizer=network.tokenizer.definition,
        pad_id=network.tokenizer.pad_id,
        context_shape=context.shape[1:],
        image_size=network.image_size,
        calibration=checkpoint.header.calibration,
    )


class TorchEngine(InProcessEngine):
    """Judges with a checkpoint that need not be exported, on a GPU if there is one."""

    def __init__(self, checkpoint: Checkpoint, precision: str) -> None:
        network = checkpoint.network()
        super().__init__(card_of(checkpoint, network, checkpoint.header.spec.architecture))
        accelerator = make_accelerator()
        self._device = accelerator.device
        self._precision: Any = nullcontext if precision == "f32" else accelerator.autocast
        network.to(self._device)
        self._graphs = {"title": TitleGraph(network), "image": ImageGraph(network)}

    def _run(self, card: ModelCard, part: Part, inputs: Tensors) -> Tensors:
        device = self._device
        with torch.no_grad(), self._precision():
            outputs = self._graphs[part](
                **{k: torch.tensor(v).to(device) for k, v in inputs.items()}
            )
        named = zip(("logits", "context"), outputs, strict=False)
        return {name: tensor.float().cpu().numpy() for name, tensor in named}
