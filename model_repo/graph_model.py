"""The `model.py` of a title or image graph, for Triton's Python backend."""

import json
import os
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton
from pieces import by_length, by_row


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        path = Path(args["model_repository"], args["model_version"], "model.onnx")
        options = {name: value["string_value"] for name, value in config["parameters"].items()}
        self._padding = int(options["pad_id"]), json.loads(options["buckets"])
        precision = options["precision"]
        if os.environ.get("FEEDSIFT_DEVICE") == "cuda":
            from cuda_graph import CudaGraph

            self._graph = CudaGraph(path, precision)
        else:
            from graph import Graph

            instances = sum(group["count"] for group in config["instance_group"])
            share = max(1, len(os.sched_getaffinity(0)) // instances)
            self._graph = Graph(path, precision, threads=share if instances > 1 else 0)

    def execute(self, requests: list[Any]) -> list[Any]:
        try:
            return self._together(requests)
        except Exception as error:
            if len(requests) == 1:
                return [triton.InferenceResponse(error=triton.TritonError(str(error)))]
            # One worker's bad request must not fail those that were batched with it.
            return [self.execute([request])[0] for request in requests]

    def _together(self, requests: list[Any]) -> list[Any]:
        parts = [{t.name(): t.as_numpy() for t in request.inputs()} for request in requests]
        inputs = parts[0]
        if len(parts) > 1:
            inputs = {name: np.concatenate([part[name] for part in parts]) for name in inputs}
        outputs = by_length(partial(by_row, self._graph), inputs, *self._padding)
        ends = list(accumulate(len(next(iter(part.values()))) for part in parts))
        return [
            triton.InferenceResponse([triton.Tensor(n, v[start:end]) for n, v in outputs.items()])
            for start, end in zip([0, *ends], ends, strict=False)
        ]
