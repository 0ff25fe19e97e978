"""Cuts a request into the pieces that a graph gets, so that no result depends on its batch.

This file is also copied into model repositories, so it imports nothing from feedsift.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


class Runtime(Protocol):
    one_at_a_time: bool

    def __call__(self, inputs: Tensors) -> Tensors: ...


def by_row(graph: Runtime, inputs: Tensors) -> Tensors:
    if not graph.one_at_a_time:
        return graph(inputs)
    size = len(next(iter(inputs.values())))
    rows = [graph({k: v[i : i + 1] for k, v in inputs.items()}) for i in range(size)]
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def by_length(
    run: Callable[[Tensors], Tensors], inputs: Tensors, pad_id: int, buckets: Sequence[int]
) -> Tensors:
    """Each title runs at its own bucket's length. A shorter one's outputs end in zeros."""
    if "ids" not in inputs:
        return run(inputs)
    ids = inputs["ids"]
    lengths = ids.shape[1] - (ids[:, ::-1] != pad_id).argmax(1)
    places, widths = np.searchsorted(buckets, lengths), (*buckets, ids.shape[1])
    joined: Tensors = {}
    for place in sorted(set(places.tolist()), reverse=True):
        rows = places == place
        for name, values in run({"ids": ids[rows, : widths[place]]}).items():
            if name not in joined:
                joined[name] = np.zeros((len(ids), *values.shape[1:]), values.dtype)
            joined[name][rows, : values.shape[1]] = values
    return joined
