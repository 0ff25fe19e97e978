"""Splits a batch before a graph runs it, so that no post's result depends on its neighbours."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
# The graph in the form that runs on a GPU. Where a version has one, it lies beside `model.onnx`.
PROGRAM_FILE = "program.pt2"


class Session(Protocol):
    """One graph, loaded into a runtime."""

    takes_batches: bool

    def __call__(self, inputs: Tensors) -> Tensors: ...


def count_rows(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def run_requests(
    session: Session, pad_id: int, buckets: Sequence[int], requests: Sequence[Tensors]
) -> list[Tensors]:
    """Runs together the requests whose rows have the same shapes. Gives each one's outputs."""
    groups = defaultdict(list)
    for index, request in enumerate(requests):
        groups[tuple(request[name].shape[1:] for name in sorted(request))].append(index)
    answers: dict[int, Tensors] = {}
    for indexes in groups.values():
        inputs = requests[indexes[0]]
        if len(indexes) > 1:
            inputs = {name: np.concatenate([requests[i][name] for i in indexes]) for name in inputs}
        outputs, start = run_by_bucket(partial(run_batch, session), inputs, pad_id, buckets), 0
        for index in indexes:
            rows = slice(start, start := start + count_rows(requests[index]))
            answers[index] = {name: values[rows] for name, values in outputs.items()}
    return [answers[index] for index in range(len(requests))]


def run_batch(session: Session, inputs: Tensors) -> Tensors:
    """Runs the rows one by one if the session cannot take them together."""
    if session.takes_batches:
        return session(inputs)
    size = count_rows(inputs)
    rows = [session({k: v[i : i + 1] for k, v in inputs.items()}) for i in range(size)]
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def run_by_bucket(
    run: Callable[[Tensors], Tensors], inputs: Tensors, pad_id: int, buckets: Sequence[int]
) -> Tensors:
    """Runs each title at the length of its own bucket, whatever the batch was padded to.

    The outputs of a shorter title end in zeros. A batch without titles is run as it is.
    """
    if "ids" not in inputs:
        return run(inputs)
    ids = inputs["ids"]
    lengths = ids.shape[1] - (ids[:, ::-1] != pad_id).argmax(1)
    bucket_of_row, widths = np.searchsorted(buckets, lengths), (*buckets, ids.shape[1])
    joined: Tensors = {}
    for bucket in sorted(set(bucket_of_row.tolist()), reverse=True):
        rows = bucket_of_row == bucket
        for name, values in run({"ids": ids[rows, : widths[bucket]]}).items():
            if name not in joined:
                joined[name] = np.zeros((len(ids), *values.shape[1:]), values.dtype)
            joined[name][rows, : values.shape[1]] = values
    return joined
