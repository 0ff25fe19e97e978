"""Writes a copy of a graph whose encoder layers multiply in int8, for OpenVINO on a CPU.

A linear layer becomes a convolution over a row of tokens. OpenVINO can then round each input on a
grid of its own at any batch size, and has fast kernels for it on processors with only AVX2.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openvino

from feedsift.model_repo.backend.openvino_session import INT8_FILE, SAFE_WITHOUT_VNNI
from feedsift.models.networks.activation_ranges import ActivationRanges

from .quantising import Floats, grid_for, round_weights

# An output of one of OpenVINO's nodes.
Value = Any
_ops = openvino.opset13


def write_int8_titles(folder: Path, ranges: ActivationRanges, pad_id: int) -> None:
    """Writes the int8 graph beside `folder/model.onnx`. Its layers skip the padding."""
    model = openvino.Core().read_model(folder / "model.onnx")
    is_token = _ops.convert(_ops.not_equal(model.input("ids"), np.int32(pad_id)), "i32")
    # The first place always counts, so that a row is never empty.
    kept = _ops.scatter_update(_flat(is_token), np.array([0]), np.array([1], np.int32), 0)
    tokens, places = _flat(_ops.non_zero(kept)), _ops.subtract(_ops.cum_sum(kept, 0), np.int32(1))
    _Rewriter(
        lambda row: _ops.gather(row, tokens, 2), lambda row: _ops.gather(row, places, 2)
    ).write(model, ranges, folder)


def write_int8_images(folder: Path, ranges: ActivationRanges, size: int) -> None:
    """Writes the int8 graph beside `folder/model.onnx`, for one picture of this size."""
    model = openvino.Core().read_model(folder / "model.onnx")
    model.reshape({"pixels": [1, size, size, 3], "context": [1, -1, -1]})
    _Rewriter(lambda row: row, lambda row: row).write(model, ranges, folder)


class _Rewriter:
    """`pack` may leave tokens out of a row of them, and `unpack` then fills their places again."""

    def __init__(self, pack: Callable[[Value], Value], unpack: Callable[[Value], Value]) -> None:
        self._pack, self._unpack = pack, unpack
        # Layers that take the same input, such as query, key and value, have it rounded once.
        self._rounded: dict[str, Value] = {}
        # The shape of the encoder's token states, as they last entered a layer.
        self._shape: Value = None
        self._width = 0

    def write(self, model: Any, ranges: ActivationRanges, folder: Path) -> None:
        measured = {
            _signature(layer.weight.detach().numpy()): values.numpy()
            for layer, values in ranges.by_layer()
        }
        for node in model.get_ordered_ops():
            weight = _constant_weight(node)
            if weight is not None and _signature(weight) in measured:
                self._replace(node, weight, measured[_signature(weight)])
            else:
                # An activation between two layers now meets another shape.
                node.validate_and_infer_types()
        model.set_rt_info(True, SAFE_WITHOUT_VNNI)
        openvino.save_model(model, folder / INT8_FILE, compress_to_fp16=False)

    def _replace(self, node: Any, weight: Floats, ranges: Floats) -> None:
        is_linear = weight.ndim == 2
        lowest, highest, mean = ranges.reshape(3, 1, -1, 1, 1)
        start, step = grid_for(lowest, highest, mean)
        source = node.input_value(0)
        if is_linear:
            weight, geometry = weight[..., None, None], ([1, 1], [0, 0], [0, 0], [1, 1])
            self._width = self._width or weight.shape[1]
        else:
            pads = node.get_pads_begin(), node.get_pads_end()
            geometry = (node.get_strides(), *pads, node.get_dilations())
            # A convolution follows a ReLU, and pads with the grid's first value.
            start = np.zeros_like(start)
        if (name := f"{source.get_node().get_name()} {source.get_index()}") not in self._rounded:
            # Inside a feed-forward block the tokens stay in a row, so its steps can be fused.
            inputs = self._as_row(source) if weight.shape[1] == self._width else source
            ends = (start, start + 255 * step, np.float32(0), np.float32(255))
            self._rounded[name] = _ops.fake_quantize(inputs, *map(_ops.constant, ends), 256)
        whole, scale = round_weights(weight * step)
        factors = _ops.multiply(_ops.convert(_ops.constant(whole), "f32"), scale)
        product = _ops.convolution(self._rounded[name], factors, *geometry)
        # Added to the bias, this keeps the layer's mean output exact.
        lost = (weight * mean - whole * scale * (mean - start) / step).sum((1, 2, 3))
        with_bias, bias = _bias_after(node)
        bias = _ops.reshape(bias, np.array([1, -1, 1, 1]), False)
        result = _ops.add(product, _ops.add(bias, lost.reshape(1, -1, 1, 1)))
        if len(weight) == self._width:
            result = self._as_states(result)
        with_bias.output(0).replace(result.output(0))

    def _as_row(self, states: Value) -> Value:
        self._shape = _ops.shape_of(states)
        row = _ops.reshape(states, np.array([1, 1, -1, self._width]), False)
        return _ops.transpose(self._pack(row), np.array([0, 3, 1, 2]))

    def _as_states(self, row: Value) -> Value:
        tokens = self._unpack(_ops.transpose(row, np.array([0, 2, 3, 1])))
        return _ops.reshape(tokens, self._shape, False)


def _flat(value: Value) -> Value:
    return _ops.reshape(value, np.array([-1]), False)


def _bias_after(node: Any) -> tuple[Any, Value]:
    """The node that adds a layer's bias, and that bias."""
    users = (target.get_node() for target in node.output(0).get_target_inputs())
    (adder,) = (user for user in users if user.get_type_name() == "Add")
    (bias,) = (value for value in adder.input_values() if value != node.output(0))
    return adder, bias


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
