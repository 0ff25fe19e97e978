"""A model that costs almost nothing, with the default's inputs, so that the pipeline is timed."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from feedsift.inference.calibration import Calibration, Scaling
from feedsift.inference.card import ModelCard
from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import Target

NAME = "free"
_GRAPHS = {
    "title": """(int32[batch, tokens] ids) => (float[batch, 6] logits, float[batch, 1, 768] context)
        <int64[2] six = {1, 6}, int64[3] wide = {1, 1, 768}, int64[1] last = {2}> {
        numbers = Cast<to = 1>(ids)
        mean = ReduceMean<axes = [1]>(numbers)
        small = Sin(mean)
        logits = Expand(small, six)
        deep = Unsqueeze(small, last)
        context = Expand(deep, wide)
    }""",
    "image": """(float[batch, 1, 768] context, uint8[batch, rows, columns, 3] pixels)
        => (float[batch, 6] logits)
        <int64[2] from = {0, 0}, int64[2] corner = {1, 2}, int64[2] six = {1, 6},
         int64[2] axes = {1, 2}> {
        two_pixels = Slice(pixels, from, corner, axes)
        numbers = Cast<to = 1>(two_pixels)
        seen = Flatten(numbers)
        six_values = Slice(context, from, six, axes)
        read = Flatten(six_values)
        both = Add(seen, read)
        logits = Sin(both)
    }""",
}


def add_free_model(repository: Repository, default: ModelCard) -> None:
    scaling = Scaling(bias=[0] * 6, risk_bias=[3, 0, 0, 0, 0, 0])
    calibration = Calibration(title=scaling, image=scaling, decisive=1, review=0.4, flag=0.5)
    own = {"name": NAME, "calibration": calibration, "context_shape": (1, 768)}
    with TemporaryDirectory() as folder:
        for part, graph in _GRAPHS.items():
            (place := Path(folder, "staged", part)).mkdir(parents=True)
            text = f'<ir_version: 8, opset_import: ["": 17]> {part} {graph}'
            onnx.save(onnx.parser.parse_model(text), place / "model.onnx")
        repository.add(default.model_copy(update=own), Path(folder, "staged"), Target())
