"""Runs one ONNX graph on an NVIDIA GPU, with ONNX Runtime in half precision.

Run as a program, it fails unless ONNX Runtime can use the GPU.
"""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.transformers.float16 import convert_float_to_float16

CUDA = "CUDAExecutionProvider"
# A search for the best convolution would start again at each new batch size.
_OPTIONS = {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}


class CudaSession:
    def __init__(self, path: Path, precision: str = "auto", provider: str = CUDA) -> None:
        model = onnx.load(path)
        if precision != "f32":
            model = convert_float_to_float16(model, keep_io_types=True)
        self._session = _open(model, provider)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.takes_batches = self._session.get_inputs()[0].shape[0] != 1

    def __call__(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


def _open(model: onnx.ModelProto, provider: str) -> Any:
    if provider == CUDA:
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=[(provider, _OPTIONS.get(provider, {}))]
    )
    # ONNX Runtime would go on with the CPU, slowly and without a word.
    session.disable_fallback()
    if provider not in session.get_providers():
        raise RuntimeError(f"ONNX Runtime cannot use {provider}")
    return session


if __name__ == "__main__":
    _CONVOLUTION = """<ir_version: 8, opset_import: ["": 17]>
        check (float[1, 1, 2, 2] x) => (float[1, 1, 1, 1] y) { y = Conv(x, x) }"""
    _open(onnx.parser.parse_model(_CONVOLUTION), CUDA).run(
        None, {"x": np.ones((1, 1, 2, 2), np.float32)}
    )
