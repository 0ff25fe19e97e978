"""Runs one ONNX graph on the CPU, with OpenVINO."""

import os
import re
from pathlib import Path
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino
from numpy.typing import NDArray

# The int8 form of an image graph. Where a model has one, it lies beside `model.onnx`.
INT8_FILE = "int8.xml"
_OUTPUTS = {"logits", "context", "values"}


class OpenVinoSession:
    """Call it through `run_batch`, from one thread. With `threads` 0 it uses every core."""

    def __init__(self, path: Path, precision: str = "auto", threads: int = 0) -> None:
        core = openvino.Core()
        if precision == "auto":
            precision = "bf16" if _has_bf16(core) else "f32"
            if path.with_name(INT8_FILE).exists() and has_vnni():
                path = path.with_name(INT8_FILE)
        self.path = path
        compiled = core.compile_model(
            str(path),
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": precision,
                "INFERENCE_NUM_THREADS": threads,
                # Pinned threads would put every graph of a server on the same cores.
                "ENABLE_CPU_PINNING": False,
            },
        )
        # One request at a time, because OpenVINO 2026.5 can give wrong answers with two streams.
        self._request = compiled.create_infer_request()
        # In bfloat16 the image graph rounds differently at some batch sizes, which would make a
        # verdict depend on its batch. One image fills a CPU almost as well.
        takes_images = any("pixels" in port.names for port in compiled.inputs)
        has_no_batch = compiled.input(0).partial_shape[0].is_static
        self.takes_batches = not (has_no_batch or (takes_images and precision == "bf16"))

    def __call__(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        outputs = self._request.infer(inputs)
        return {n: v for port, v in outputs.items() for n in port.names & _OUTPUTS}


def _has_bf16(core: Any) -> bool:
    """Intel's processors are slower in bfloat16 than in float32, unless they have AMX."""
    if "GenuineIntel" in _cpu_info() and "amx_bf16" not in _cpu_info():
        return False
    return _allowed("16") and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def has_vnni() -> bool:
    """Without these instructions int8 is no faster, and its sums overflow."""
    return _allowed("16|VNNI") and "_vnni" in _cpu_info()


def _cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def _allowed(instructions: str) -> bool:
    # OpenVINO's kernels obey this limit, but its list of capabilities does not.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or "ALL"
    return bool(re.search(f"{instructions}|AMX|AVX10|ALL|DEFAULT", limit.upper()))
