"""A checkpoint is one safetensors file: the trained weights, the spec and the calibration.

Pretrained weights are not in it; they are loaded by the encoder's name. A compact model that is
saved beside its title model names that file instead of repeating it.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from feedsift.common.files import replacing
from feedsift.errors import FeedsiftError
from feedsift.inference.calibration import Calibration
from feedsift.inference.shipped import digest_of, shipped_weights

from .networks import Network, build_network
from .spec import Schedule, Spec


class TitleFile(BaseModel):
    name: str
    digest: str


class Header(BaseModel):
    format: Literal[2] = 2
    spec: Spec
    calibration: Calibration
    schedule: Schedule
    trained_on: dict[str, int]
    held_out_fold: int | None = None
    title_file: TitleFile | None = None


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    header: Header

    @classmethod
    def open(cls, reference: str | Path) -> "Checkpoint":
        """A file, or the name of a shipped model."""
        path = Path(reference) if Path(reference).is_file() else shipped_weights(str(reference))
        if path is None:
            raise FeedsiftError(f"{reference} is neither a checkpoint file nor a shipped model")
        try:
            with safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["feedsift"])
                if header["format"] == 1:
                    header |= {"format": 2, "spec": _upgrade_spec(header["spec"], {*file.keys()})}
                return cls(path, Header.model_validate(header))
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise FeedsiftError(f"{path} is not a checkpoint that this release can read") from error

    def own_weights(self) -> dict[str, Tensor]:
        """Without those of a title model that lies beside it."""
        return load_file(self.path)

    def weights(self) -> dict[str, Tensor]:
        weights = self.own_weights()
        if title := self.header.title_file:
            beside = self.path.with_name(title.name)
            if not beside.is_file() or digest_of(beside) != title.digest:
                raise FeedsiftError(
                    f"{self.path} needs the {title.name} it was trained on beside it"
                )
            weights |= load_file(beside)
        return weights

    def network(self) -> Network:
        network, weights = build_network(self.header.spec), self.weights()
        if weights.keys() != network.learned:
            raise FeedsiftError(f"the weights in {self.path} do not fit its architecture")
        network.load_state_dict(weights, strict=False)
        return network.eval()


def _upgrade_spec(spec: dict[str, Any], tensors: set[str], prefix: str = "") -> dict[str, Any]:
    """Format 1 had an int8 field for each kind of encoder, and ignored the one that did not fit.

    A network therefore uses int8 exactly if the ranges for it were stored.
    """
    members = [
        _upgrade_spec(member, tensors, f"members.{index}.")
        for index, member in enumerate(spec.get("members", ()))
    ]
    kept = {name: value for name, value in spec.items() if name != "int8_resnet"}
    return kept | {"int8": f"{prefix}ranges.values" in tensors, "members": members}


def round_for_saving(network: Network) -> None:
    """Checkpoints hold half precision. Rounding first makes the calibration fit what is stored."""
    with torch.no_grad():
        for name in network.learned:
            parameter = network.get_parameter(name)
            parameter.copy_(parameter.half())


def save_checkpoint(path: Path, network: Network, header: Header, base: Checkpoint | None) -> None:
    names = set(network.learned)
    if base and base.path.parent.samefile(path.parent) and base.path.name != path.name:
        names -= base.weights().keys()
        title_file = TitleFile(name=base.path.name, digest=digest_of(base.path))
        header = header.model_copy(update={"title_file": title_file})
    weights = {name: network.get_parameter(name).detach().half().cpu() for name in names}
    with replacing(path) as partial:
        save_file(weights, partial, {"feedsift": header.model_dump_json()})
        partial.chmod(0o644)
