"""Writes a torch module as `model.onnx`."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn


def write_onnx(
    graph: nn.Module,
    example: dict[str, Tensor],
    outputs: list[str],
    folder: Path,
    axes: dict[str, dict[int, str]],
) -> None:
    folder.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter is several times faster here than the newer one.
        torch.onnx.export(
            graph,
            tuple(example.values()),
            str(folder / "model.onnx"),
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
