"""Runs one ONNX graph on the CPU, with OpenVINO."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino

from .feature_cache import FeatureCache, split_at_features
from .splitting import Tensors

# The int8 form of a graph. Where a model has one, it lies beside `model.onnx`.
INT8_FILE = "int8.xml"
# An int8 graph without this mark has weights whose sums overflow on a processor without VNNI.
SAFE_WITHOUT_VNNI = "safe_without_vnni"
_OUTPUTS = {"logits", "context", "values"}


class OpenVinoSession:
    """Call it through `run_batch`, from one thread. With `threads` 0 it uses every core."""

    def __init__(
        self,
        path: Path,
        precision: str = "auto",
        threads: int = 0,
        cache_megabytes: float = 0,
    ) -> None:
        core = openvino.Core()
        if precision == "auto":
            precision = "bf16" if _has_bf16(core) else "f32"
            if _can_run(core, path.with_name(INT8_FILE)):
                path = path.with_name(INT8_FILE)
        self.path = path
        options = {
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": threads,
            # Pinned threads would put every graph of a server on the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        model = core.read_model(path)
        inputs = {port.any_name for port in model.inputs}
        # The cache needs single pictures, and one fills a CPU almost as well as a batch. In
        # bfloat16 a batch would also round differently at some sizes.
        self.takes_batches = "pixels" not in inputs
        self._features, rest = None, model
        if not self.takes_batches:
            encoder, rest = split_at_features(model) if len(inputs) > 1 else (model, None)
            self._features = FeatureCache(_compile(core, encoder, options), cache_megabytes)
        self._rest = None if rest is None else _compile(core, rest, options)

    def __call__(self, inputs: Tensors) -> Tensors:
        if self._features:
            others = {name: values for name, values in inputs.items() if name != "pixels"}
            inputs = others | self._features(inputs["pixels"])
        outputs = self._rest(inputs) if self._rest else inputs
        return {name: outputs[name] for name in outputs.keys() & _OUTPUTS}


def _compile(core: Any, model: Any, options: dict[str, Any]) -> Callable[[Tensors], Tensors]:
    # One request at a time, because OpenVINO 2026.5 can give wrong answers with two streams.
    request = core.compile_model(model, "CPU", options).create_infer_request()
    # Compiling can give an output more names, so they are taken from the model as it was.
    names = [min(port.names & _OUTPUTS or port.names) for port in model.outputs]
    return lambda inputs: dict(zip(names, request.infer(inputs).to_tuple(), strict=True))


def _can_run(core: Any, int8: Path) -> bool:
    if not (int8.exists() and "avx2" in _cpu_info()):
        return False
    return _has_vnni() or bool(core.read_model(int8).has_rt_info(SAFE_WITHOUT_VNNI))


def _has_bf16(core: Any) -> bool:
    """Intel's processors are slower in bfloat16 than in float32, unless they have AMX."""
    if "GenuineIntel" in _cpu_info() and "amx_bf16" not in _cpu_info():
        return False
    return _allowed("16") and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _has_vnni() -> bool:
    return _allowed("16|VNNI") and "_vnni" in _cpu_info()


def _cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def _allowed(instructions: str) -> bool:
    # OpenVINO's kernels obey this limit, but its list of capabilities does not.
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA") or "ALL"
    return bool(re.search(f"{instructions}|AMX|AVX10|ALL|DEFAULT", limit.upper()))
