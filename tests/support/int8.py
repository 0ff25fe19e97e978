"""Runs a model's int8 graph, whatever the processor."""

import numpy as np

from feedsift.model_repo.backend import openvino_session
from feedsift.model_repo.backend.openvino_session import INT8_FILE, OpenVinoSession
from feedsift.model_repo.backend.splitting import run_batch


def float_and_int8_logits(path, inputs):
    exact = run_batch(OpenVinoSession(path, "f32"), inputs)["logits"]
    session = OpenVinoSession(path)
    assert (session.path.name == INT8_FILE) == openvino_session.has_vnni()
    if not openvino_session.has_vnni():
        session = _Emulated(path.with_name(INT8_FILE))
    rounded = run_batch(session, inputs)["logits"]
    assert not np.array_equal(exact, rounded)
    return exact, rounded


class _Emulated:
    """Rounds as int8 does, but adds in float32, since int8 sums overflow without VNNI."""

    takes_batches = False

    def __init__(self, path):
        options = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False}
        self._model = openvino_session.openvino.Core().compile_model(path, "CPU", options)

    def __call__(self, inputs):
        return {"logits": self._model(inputs)["logits"]}
