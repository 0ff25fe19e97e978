"""Runs one ONNX graph with OpenVINO.

This file is also copied into model repositories, where Triton's own Python imports it, so it
imports nothing from feedsift.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import openvino
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
# Beside `model.onnx`, for a model that was measured for it.
INT8_FILE = "int8.xml"


class Graph:
    """Not thread-safe."""

    def __init__(self, path: Path, precision: str = "auto") -> None:
        core = openvino.Core()
        if precision == "auto":
            precision = "bf16" if _has_bf16(core) else "f32"
            if path.with_name(INT8_FILE).exists() and _has_vnni():
                path = path.with_name(INT8_FILE)
        model = core.read_model(path)
        # Images go one at a time, each on its own cores. That wastes less than sharing one batch
        # out, and their rounding would otherwise depend on the size of the batch.
        self._one_at_a_time = any("pixels" in port.names for port in model.inputs)
        options = {
            "INFERENCE_PRECISION_HINT": precision,
            "PERFORMANCE_HINT": "THROUGHPUT" if self._one_at_a_time else "LATENCY",
            # Pinned threads would put every graph of a server on the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(model, "CPU", options)
        streams = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._requests = [compiled.create_infer_request() for _ in range(streams)]
        self._threads = ThreadPoolExecutor(streams)

    def __call__(self, inputs: Tensors) -> Tensors:
        if not self._one_at_a_time:
            return _infer(self._requests[0], inputs)
        size = len(inputs["pixels"])
        waiting, rows = iter(range(size)), {}

        def work(request: Any) -> None:
            for i in waiting:
                rows[i] = _infer(request, {name: v[i : i + 1] for name, v in inputs.items()})

        # All must have ended before one's error is raised, or the next call finds them busy.
        for ended in wait([self._threads.submit(work, r) for r in self._requests[:size]]).done:
            ended.result()
        return {name: np.concatenate([rows[i][name] for i in range(size)]) for name in rows[0]}


def _infer(request: Any, inputs: Tensors) -> Tensors:
    outputs = request.infer(inputs)
    return {n: v for port, v in outputs.items() for n in port.names & {"logits", "context"}}


def _has_bf16(core: Any) -> bool:
    return _allowed("16") and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _has_vnni() -> bool:
    """Without these instructions int8 is no faster, and its sums overflow."""
    cpu = Path("/proc/cpuinfo")
    return _allowed("16|VNNI") and cpu.exists() and "_vnni" in cpu.read_text()


def _allowed(instructions: str) -> bool:
    # OpenVINO's kernels obey this limit, but its list of capabilities does not.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or "ALL"
    return bool(re.search(f"{instructions}|AMX|AVX10|ALL|DEFAULT", limit.upper()))
