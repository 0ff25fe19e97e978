"""Rewrites an exported graph for the ONNX Runtime backend of NVIDIA's Triton container."""

from pathlib import Path

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from feedsift.errors import FeedsiftError


def write_gpu_graph(
    source: Path, target: Path, shapes: dict[str, list[int]], *, half: bool
) -> None:
    """`shapes` are those of the model's config. With `half`, the graph computes in float16."""
    model = onnx.load(source)
    if model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        raise FeedsiftError(
            "this model takes one image at a time, as any with Mask R-CNN does, and NVIDIA's "
            "backends need batches. Export it with `--backend python`."
        )
    _cast_pixels_first(model.graph)
    if half:
        model = convert_float_to_float16(model, keep_io_types=True)
    _declare_shapes(model.graph, shapes)
    onnx.save(model, target)


def _cast_pixels_first(graph: onnx.GraphProto) -> None:
    """TensorRT takes uint8 only as an input that is cast at once, and cannot transpose it."""
    readers = [node for node in graph.node if "pixels" in node.input]
    for node in readers:
        node.input[:] = ["float_pixels" if name == "pixels" else name for name in node.input]
    if readers:
        cast = onnx.helper.make_node(
            "Cast", ["pixels"], ["float_pixels"], "cast_pixels", to=onnx.TensorProto.FLOAT
        )
        graph.node.insert(0, cast)


def _declare_shapes(graph: onnx.GraphProto, shapes: dict[str, list[int]]) -> None:
    """The backend refuses an output whose shape is not exactly the config's.

    A size that the graph leaves open would depend on what each ONNX Runtime release can infer.
    """
    for tensor in (*graph.input, *graph.output):
        _batch, *dimensions = tensor.type.tensor_type.shape.dim
        for dimension, size in zip(dimensions, shapes[tensor.name], strict=True):
            if size != -1:
                dimension.dim_value = size
