"""Loads a checkpoint of facebookresearch/vilbert-multi-task, such as its 12-in-1 model."""

import pickle
import re
from pathlib import Path

import torch

from feedsift.errors import FeedsiftError
from feedsift.models.networks import FusionNetwork

# Never used by the original either (`q_dense`), or only to tell its twelve tasks apart.
_UNUSED = re.compile(r"\.q_dense|\.task_embeddings\.|\.position_ids$")


def our_name(original: str, title_layers: int) -> str | None:
    """None for a weight that classification has no use for, such as another task's head."""
    name = original.removeprefix("module.")
    if not name.startswith("bert.") or _UNUSED.search(name):
        return None
    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name.removeprefix("bert.")))
    if name.startswith("embeddings."):
        return f"title_encoder.{name}"
    if match := re.fullmatch(r"encoder\.layer\.(\d+)\.(.+)", name):
        index, rest = int(match[1]), match[2]
        if index < title_layers:
            return f"title_encoder.layers.{index}.{rest}"
        return f"fusion.layer.{index - title_layers}.{rest}"
    return f"fusion.{name.removeprefix('encoder.')}"


def load_vilbert_weights(network: FusionNetwork, path: Path) -> None:
    """Every weight but the classifier's must be in the file, with its shape."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError) as error:
        raise FeedsiftError(f"{path} is not a PyTorch state dict") from error
    layers = len(network.title_encoder.layers)
    stored = stored.get("model_state_dict", stored)
    weights = {ours: value for name, value in stored.items() if (ours := our_name(name, layers))}
    wanted = {name for name in network.learned if not name.startswith("fusion.classifier.")}
    problems = [f"{name} is missing" for name in sorted(wanted - weights.keys())]
    problems += [f"{name} has no place" for name in sorted(weights.keys() - wanted)]
    problems += [
        f"{name} has the shape {tuple(weights[name].shape)}"
        for name in sorted(wanted & weights.keys())
        if weights[name].shape != network.get_parameter(name).shape
    ]
    if problems:
        raise FeedsiftError(
            f"{path} does not fit this ViLBERT in {len(problems)} places: {'; '.join(problems[:3])}"
        )
    network.load_state_dict(weights, strict=False)
