"""The Triton model that runs a title graph or an image graph."""

import json
import os
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from .splitting import Session, run_batch, run_by_bucket


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        path = Path(args["model_repository"], args["model_version"], "model.onnx")
        options = {name: value["string_value"] for name, value in config["parameters"].items()}
        self._padding = int(options["pad_id"]), json.loads(options["buckets"])
        precision = options["precision"]
        self._session: Session
        if os.environ.get("FEEDSIFT_DEVICE") == "cuda":
            from .cuda_session import CudaSession

            self._session = CudaSession(path, precision)
        else:
            from .openvino_session import OpenVinoSession

            instances = sum(group["count"] for group in config["instance_group"])
            share = max(1, len(os.sched_getaffinity(0)) // instances)
            self._session = OpenVinoSession(path, precision, threads=share if instances > 1 else 0)

    def execute(self, requests: list[Any]) -> list[Any]:
        try:
            return self._run_merged(requests)
        except Exception as error:
            if len(requests) == 1:
                return [triton.InferenceResponse(error=triton.TritonError(str(error)))]
            # One worker's bad request must not fail those that were batched with it.
            return [self.execute([request])[0] for request in requests]

    def _run_merged(self, requests: list[Any]) -> list[Any]:
        parts = [{t.name(): t.as_numpy() for t in request.inputs()} for request in requests]
        inputs = parts[0]
        if len(parts) > 1:
            inputs = {name: np.concatenate([part[name] for part in parts]) for name in inputs}
        outputs = run_by_bucket(partial(run_batch, self._session), inputs, *self._padding)
        ends = list(accumulate(len(next(iter(part.values()))) for part in parts))
        return [
            triton.InferenceResponse([triton.Tensor(n, v[start:end]) for n, v in outputs.items()])
            for start, end in zip([0, *ends], ends, strict=False)
        ]
