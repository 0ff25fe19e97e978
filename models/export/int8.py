"""Writes a copy of the image graph whose encoder layers multiply in int8, for OpenVINO on a CPU."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino
from numpy.typing import NDArray

from feedsift.model_repo.backend.openvino_session import INT8_FILE
from feedsift.models.networks.activation_ranges import ActivationRanges

Floats = NDArray[np.float32]

# No input is resolved more finely than this quantile of a layer's inputs. A finer one would gain
# little, and its rare large values would be cut off.
_FINEST = 0.75
_ops = openvino.opset13


def write_int8(folder: Path, ranges: ActivationRanges, size: int) -> None:
    """Writes the int8 graph beside `folder/model.onnx`, for pictures of this size."""
    measured = {
        _signature(layer.weight.detach().numpy()): values.numpy()
        for layer, values in ranges.by_layer()
    }
    model = openvino.Core().read_model(folder / "model.onnx")
    # OpenVINO rounds each input on a grid of its own only where shapes are fixed.
    model.reshape({"pixels": [1, size, size, 3], "context": [1, -1, -1]})
    # Layers that take the same input, such as query, key and value, have it rounded once.
    rounded: dict[str, Any] = {}
    for node in model.get_ordered_ops():
        weight = _constant_weight(node)
        if weight is not None and _signature(weight) in measured:
            _replace(node, weight, measured[_signature(weight)], rounded)
    openvino.save_model(model, folder / INT8_FILE, compress_to_fp16=False)


def _replace(node: Any, weight: Floats, ranges: Floats, rounded: dict[str, Any]) -> None:
    kernel = (1,) * (weight.ndim - 2)
    lowest, highest, mean = ranges.reshape(3, 1, -1, *kernel)
    start, step = _grid(lowest, highest, mean)
    if kernel:
        # A convolution follows a ReLU, and pads with the grid's first value.
        start = np.zeros_like(start)
    source = node.input_value(0)
    if source.any_name not in rounded:
        ends = (start, start + 255 * step, np.float32(0), np.float32(255))
        rounded[source.any_name] = _ops.fake_quantize(source, *map(_ops.constant, ends), 256)
    whole, scale = _round_weights(weight * step)
    factors = (
        rounded[source.any_name],
        _ops.multiply(_ops.convert(_ops.constant(whole), "f32"), scale),
    )
    if kernel:
        pads = node.get_pads_begin(), node.get_pads_end()
        product = _ops.convolution(*factors, node.get_strides(), *pads, node.get_dilations())
    else:
        product = _ops.matmul(*factors, False, True)
    # Added to the bias, this keeps the layer's mean output exact.
    lost = (weight * mean - whole * scale * (mean - start) / step).reshape(len(weight), -1).sum(1)
    users = (target.get_node() for target in node.output(0).get_target_inputs())
    (with_bias,) = (user for user in users if user.get_type_name() == "Add")
    (bias,) = (port for port in with_bias.inputs() if port.get_source_output() != node.output(0))
    bias.replace_source_output(
        _ops.add(bias.get_source_output(), lost.reshape(-1, *kernel)).output(0)
    )
    node.output(0).replace(product.output(0))


def _constant_weight(node: Any) -> Floats | None:
    """A layer's weight as [outputs, inputs, *kernel], or None for any other node."""
    if node.get_type_name() not in ("MatMul", "Convolution"):
        return None
    source = node.input_value(1).get_node()
    if source.get_type_name() != "Constant":
        return None
    return np.asarray(source.data.T if node.get_type_name() == "MatMul" else source.data)


def _signature(weight: Floats) -> bytes:
    """Identifies a weight by the pattern of its signs.

    The ONNX exporter drops the weights' names, and rescales them when it folds in a batch norm.
    """
    signs = np.signbit(weight.reshape(len(weight), -1)[:8])
    return bytes((signs ^ signs[:, :1]).tobytes())


def _grid(lowest: Floats, highest: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """The first of 256 values for each input, and the distance between them.

    A transformer's inputs differ a hundredfold in size, so one grid for all would lose most.
    """
    span = np.maximum(highest - lowest, 1e-3)
    step = np.maximum(span, np.quantile(span, _FINEST)) / 255
    start = mean - 255 * step * (mean - lowest) / span
    # Zero, the commonest value after an activation, lies on the grid.
    return (np.floor(start / step) * step).astype(np.float32), step.astype(np.float32)


def _round_weights(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    scale = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / 127
    return np.ascontiguousarray(np.rint(weights / scale), np.int8), scale
