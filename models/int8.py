"""Writes a copy of the image graph whose encoder layers multiply in int8, for OpenVINO on a CPU."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino
from numpy.typing import NDArray

from feedsift.inference.graph import INT8_FILE

from .networks.ranges import Ranges

Floats = NDArray[np.float32]

# No input is resolved more finely than this quantile of a layer's inputs. A finer one would gain
# little, and its rare large values would be cut off.
_FINEST = 0.75
_ops = openvino.opset13


def write_int8(folder: Path, ranges: Ranges, size: int) -> None:
    """Takes the image graph in `folder`, whose pictures have this size."""
    # The exporter keeps no names for transposed weights, so a layer is known by its values.
    measured = {
        layer.weight.detach().numpy()[:, 0].tobytes(): (layer, values.numpy())
        for layer, values in ranges.by_layer()
    }
    model = openvino.Core().read_model(folder / "model.onnx")
    # OpenVINO rounds each input on a grid of its own only where shapes are fixed.
    model.reshape({"pixels": [1, size, size, 3], "context": [1, -1, -1]})
    # Query, key and value take the same input, which is rounded once.
    rounded: dict[str, Any] = {}
    for node in model.get_ordered_ops():
        weight = _constant_weight(node)
        if weight is None or weight[0].tobytes() not in measured:
            continue
        layer, (lowest, highest, mean) = measured[weight[0].tobytes()]
        start, step = _grid(lowest, highest, mean)
        source = node.input_value(0)
        if source.any_name not in rounded:
            ends = (start, start + 255 * step, np.float32(0), np.float32(255))
            rounded[source.any_name] = _ops.fake_quantize(source, *map(_ops.constant, ends), 256)
        whole, scale = _round_weights(weight.T * step)
        # This keeps the layer's mean output exact.
        bias = (
            layer.bias.detach().numpy() + mean @ weight - (whole * scale) @ ((mean - start) / step)
        )
        weights = _ops.multiply(_ops.convert(_ops.constant(whole), "f32"), scale)
        product = _ops.matmul(rounded[source.any_name], weights, False, True)
        (with_bias,) = node.output(0).get_target_inputs()
        with_bias.get_node().output(0).replace(_ops.add(product, bias).output(0))
    openvino.save_model(model, folder / INT8_FILE, compress_to_fp16=False)


def _constant_weight(node: Any) -> Floats | None:
    """[inputs, outputs]."""
    if node.get_type_name() != "MatMul":
        return None
    source = node.input_value(1).get_node()
    return np.asarray(source.data) if source.get_type_name() == "Constant" else None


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
    scale = np.abs(weights).max(1, keepdims=True).clip(1e-12) / 127
    return np.ascontiguousarray(np.rint(weights / scale), np.int8), scale
