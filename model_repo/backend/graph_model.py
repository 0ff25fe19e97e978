"""The Triton model that runs a title graph or an image graph."""

import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from .splitting import PROGRAM_FILE, Tensors, run_requests


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        folder = Path(args["model_repository"], args["model_version"])
        options = {name: value["string_value"] for name, value in config["parameters"].items()}
        precision, pad_id = options["precision"], int(options["pad_id"])
        self._run: Callable[[Sequence[Tensors]], list[Tensors]]
        has_gpu = os.environ.get("FEEDSIFT_DEVICE") == "cuda"
        if has_gpu and (folder / PROGRAM_FILE).exists():
            from .cuda_session import CudaSession

            self._run = CudaSession(folder / PROGRAM_FILE, precision, pad_id)
        else:
            from .openvino_session import OpenVinoSession

            if has_gpu and config["output"][0]["name"] == "logits":
                triton.Logger.log_warn(f"{folder} has no {PROGRAM_FILE}, and runs on the CPU")
            instances = sum(group["count"] for group in config["instance_group"])
            share = max(1, len(os.sched_getaffinity(0)) // instances)
            threads = share if instances > 1 else 0
            cache = float(os.environ.get("FEEDSIFT_FEATURE_CACHE_MB", 0))
            session = OpenVinoSession(folder / "model.onnx", precision, threads, cache)
            self._run = partial(run_requests, session, pad_id, json.loads(options["buckets"]))

    def execute(self, requests: list[Any]) -> list[Any]:
        try:
            answers = self._run([{t.name(): t.as_numpy() for t in r.inputs()} for r in requests])
        except Exception as error:
            if len(requests) == 1:
                return [triton.InferenceResponse(error=triton.TritonError(str(error)))]
            # One worker's bad request must not fail those that were batched with it.
            return [self.execute([request])[0] for request in requests]
        return [
            triton.InferenceResponse([triton.Tensor(*output) for output in answer.items()])
            for answer in answers
        ]
