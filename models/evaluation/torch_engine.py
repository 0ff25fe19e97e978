"""An engine that runs a checkpoint in torch."""

from contextlib import nullcontext
from typing import Any

import torch

from feedsift.inference.card import Card, Part
from feedsift.inference.engine import InProcessEngine
from feedsift.model_repo.backend.splitting import Tensors
from feedsift.models.accelerator import make_accelerator
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.export.graphs import ImageGraph, TitleGraph, card_of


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

    def _run(self, card: Card, part: Part, inputs: Tensors) -> Tensors:
        device = self._device
        with torch.no_grad(), self._precision():
            outputs = self._graphs[part](
                **{k: torch.tensor(v).to(device) for k, v in inputs.items()}
            )
        named = zip(("logits", "context"), outputs, strict=False)
        return {name: tensor.float().cpu().numpy() for name, tensor in named}
