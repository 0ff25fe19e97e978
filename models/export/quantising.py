"""Chooses the whole numbers that stand for a layer's inputs and weights."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# No input is resolved more finely than this quantile of a layer's inputs. A finer one would gain
# little, and its rare large values would be cut off.
_FINEST = 0.75


def grid_for(lowest: Floats, highest: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """The first of 256 values for each input, and the distance between them.

    A transformer's inputs differ a hundredfold in size, so one grid for all would lose most.
    """
    span = np.maximum(highest - lowest, 1e-3)
    step = np.maximum(span, np.quantile(span, _FINEST)) / 255
    start = mean - 255 * step * (mean - lowest) / span
    # Zero, the commonest value after an activation, lies on the grid.
    return (np.floor(start / step) * step).astype(np.float32), step.astype(np.float32)


def round_weights(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Takes [outputs, inputs, rows, columns]. Gives the whole numbers, and each output's scale.

    Without VNNI, a processor adds the products of two neighbouring inputs in 16 bits. That cannot
    overflow if their two weights together stay within 128.
    """
    even = np.pad(weights, ((0, 0), (0, weights.shape[1] % 2), (0, 0), (0, 0)))
    first, second = even[:, ::2], even[:, 1::2]
    largest = np.abs([first, second, first + second]).max((0, 2, 3, 4))
    scale = largest.clip(1e-12).reshape(-1, 1, 1, 1) / 127
    return np.ascontiguousarray(np.rint(weights / scale), np.int8), scale
