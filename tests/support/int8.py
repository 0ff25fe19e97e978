"""Runs a graph both in float32 and in its int8 form."""

import numpy as np

from feedsift.model_repo.backend.openvino_session import INT8_FILE, OpenVinoSession
from feedsift.model_repo.backend.splitting import run_batch


def float_and_int8_logits(path, inputs):
    sessions = OpenVinoSession(path, "f32"), OpenVinoSession(path)
    assert sessions[1].path.name == INT8_FILE
    exact, rounded = (run_batch(session, inputs)["logits"] for session in sessions)
    assert not np.array_equal(exact, rounded)
    return exact, rounded
