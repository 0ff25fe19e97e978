"""The Triton model that hands workers a version's card, so that they need no model files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._card = Path(args["model_repository"], args["model_version"], "card.json").read_bytes()
        self._full_name = json.loads(self._card)["label"].encode()

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._answer(request.inputs()[0].as_numpy()[0]) for request in requests]

    def _answer(self, known: bytes) -> Any:
        card = np.array([b"" if known == self._full_name else self._card], dtype=object)
        return triton.InferenceResponse([triton.Tensor("card", card)])
