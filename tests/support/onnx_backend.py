"""The checks that Triton's ONNX Runtime backend makes before it loads a model.

They follow `ValidateInputs`, `ValidateOutputs` and `CompareDimsSupported` in
triton-inference-server/onnxruntime_backend.
"""

import numpy as np
import onnxruntime
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig

_TYPES = {
    "TYPE_FP32": ("tensor(float)", np.float32),
    "TYPE_INT32": ("tensor(int32)", np.int32),
    "TYPE_UINT8": ("tensor(uint8)", np.uint8),
}


def read_config(model):
    return text_format.Parse((model / "config.pbtxt").read_text(), ModelConfig())


def open_session(config, version):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    path = version / (config.default_model_filename or "model.onnx")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def refusals(config, session):
    """The names of the tensors for which the backend would refuse the model."""
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    outputs = {tensor.name: tensor for tensor in session.get_outputs()}
    refused = inputs.keys() ^ {declared.name for declared in config.input}
    for declared_tensors, tensors, exactly in (
        (config.input, inputs, False),
        (config.output, outputs, True),
    ):
        for declared in declared_tensors:
            if not _fits(declared, tensors.get(declared.name), config.max_batch_size, exactly):
                refused.add(declared.name)
    return refused


def warm_up_inputs(config):
    for sample in config.model_warmup:
        yield {
            name: np.zeros([sample.batch_size, *given.dims], _type_of(given)[1])
            for name, given in sample.inputs.items()
        }


def _type_of(declared):
    return _TYPES[DataType.Name(declared.data_type)]


def _fits(declared, tensor, max_batch_size, exactly):
    if tensor is None or tensor.type != _type_of(declared)[0]:
        return False
    shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
    wanted = [-1] * (max_batch_size > 0) + [*declared.dims]
    if len(shape) != len(wanted) or (max_batch_size > 0 and shape[0] != -1):
        return False
    return all(a == b or (a == -1 and not exactly) for a, b in zip(shape, wanted, strict=True))
