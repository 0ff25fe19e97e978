"""The architectures. `network.Network` is the contract that they meet."""

from ..spec import Spec
from .ensemble import Ensemble
from .network import Network
from .single import Single

__all__ = ["Network", "Single", "build_network"]


def build_network(spec: Spec) -> Network:
    return Ensemble(spec) if spec.architecture == "ensemble" else Single(spec)
