"""Loads a graph that `torch.export` stored, and pads requests to the shapes that it is run at."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.export.passes import move_to_device_pass

from .splitting import Tensors, count_rows

FORMAT = 1
# The file inside a program that holds its format and the size of its vocabulary.
FACTS_FILE = "feedsift.json"
_PRECISIONS = {"auto": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


class Program:
    def __init__(self, path: Path, precision: str, device: str) -> None:
        files = {FACTS_FILE: ""}
        exported = torch.export.load(path, extra_files=files)
        facts = json.loads(files[FACTS_FILE])
        if facts["format"] != FORMAT:
            raise ValueError(f"{path} was written by a later release of feedsift")
        self._vocabulary: int = facts["vocabulary"]
        self._device, self._dtype = device, _PRECISIONS[precision]
        names = exported.graph_signature.user_inputs
        # Each input's type and shape, in which a size that varies is a symbol and not an int.
        self.inputs: dict[str, Tensor] = {
            node.name: node.meta["val"]
            for node in exported.graph.find_nodes(op="placeholder")
            if node.name in names
        }
        self._module = move_to_device_pass(exported, device).module(check_guards=False)

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        """Gives `logits`, and for a title graph `context` too."""
        with torch.autocast(self._device, self._dtype, enabled=self._dtype != torch.float32):
            return [output.float() for output in self._module(*inputs)]

    def shapes(self, rows: int, tokens: int) -> dict[str, list[int]]:
        return {
            name: [rows, *(size if isinstance(size, int) else tokens for size in value.shape[1:])]
            for name, value in self.inputs.items()
        }

    def check(self, inputs: Tensors) -> None:
        """On a GPU, an id outside the vocabulary would break this process for every request."""
        ids = inputs.get("ids")
        if ids is not None and not 0 <= ids.min() <= ids.max() < self._vocabulary:
            raise ValueError(f"a token id must be from 0 to {self._vocabulary - 1}")


def fill(batch: Tensors, requests: Sequence[Tensors], pad_id: int) -> None:
    """Writes the requests into the first rows of `batch`. The other rows stay as they are."""
    start = 0
    for request in requests:
        rows = slice(start, start := start + count_rows(request))
        for name, values in request.items():
            batch[name][rows, : values.shape[1]] = values
            batch[name][rows, values.shape[1] :] = pad_id if name == "ids" else 0


def take(outputs: Tensors, requests: Sequence[Tensors]) -> list[Tensors]:
    """Copies each request's rows out of a batch's outputs, without the padding of `fill`."""
    answers, start = [], 0
    for request in requests:
        rows = slice(start, start := start + count_rows(request))
        answer = {"logits": np.array(outputs["logits"][rows])}
        if "ids" in request:
            answer["context"] = np.array(outputs["context"][rows, : request["ids"].shape[1]])
        answers.append(answer)
    return answers
