"""The architectures. `network.Network` is the contract that they meet."""

from feedsift.models.spec import Spec

from .ensemble import Ensemble
from .fusion_network import FusionNetwork
from .network import Network

__all__ = ["FusionNetwork", "Network", "build_network"]


def build_network(spec: Spec) -> Network:
    return Ensemble(spec) if spec.architecture == "ensemble" else FusionNetwork(spec)
