"""Two title models as one: most of an ensemble's gain, at no cost when serving."""

import torch
from torch import Tensor

from feedsift.models.checkpoint import Checkpoint
from feedsift.models.networks import Network, build_network

# On validation titles this is right more often than keeping nothing, but sees through less filler.
_KEPT = 0.3


def take_head(network: Network, other: Checkpoint) -> None:
    """Starts from the other run's classifier, which makes the two runs fit to be averaged."""
    head = {k: v for k, v in other.weights().items() if k.startswith("title_head.")}
    network.load_state_dict(head, strict=False)


@torch.no_grad()
def blend_with_start(network: Network, start: Checkpoint) -> None:
    """Moves the encoder part of the way back, since further epochs learn the titles by heart."""
    for name, weight in start.weights().items():
        if name.startswith("title_encoder."):
            parameter = network.get_parameter(name)
            parameter.lerp_(weight.to(parameter), _KEPT)


def averaged(network: Network, other: Checkpoint) -> Network:
    """The mean of two runs. Their adapters become one adapter with the ranks of both."""
    rank = network.spec.adapter_rank + other.header.spec.adapter_rank
    both = build_network(network.spec.model_copy(update={"adapter_rank": rank}))
    means = {
        name: _mean(name, weight.float(), network.get_parameter(name).detach().cpu())
        for name, weight in other.weights().items()
    }
    both.load_state_dict(means, strict=False)
    return both


def _mean(name: str, first: Tensor, second: Tensor) -> Tensor:
    if name.endswith(".down.weight"):
        return torch.cat([first, second])
    if name.endswith(".up.weight"):
        return torch.cat([first, second], 1) / 2
    return (first + second) / 2
