"""The `model.py` of a title or image graph, for Triton's Python backend."""

import json
import os
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        path = Path(args["model_repository"], args["model_version"], "model.onnx")
        precision = config["parameters"]["precision"]["string_value"]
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
        outputs = self._graph({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})
        ends = list(accumulate(len(next(iter(part.values()))) for part in parts))
        return [
            triton.InferenceResponse([triton.Tensor(n, v[start:end]) for n, v in outputs.items()])
            for start, end in zip([0, *ends], ends, strict=False)
        ]
