"""A picture in the forms that matching looks at."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_KEYPOINT_SIDE = 384
_KEYPOINTS = 500
# A picture inside a frame must take this share of each side.
_LEAST_INSIDE = 0.25

# Posts are matched side by side, each in one thread.
cv2.setNumThreads(1)


class View:
    """Takes a JPEG that feedsift itself encoded. Each form is computed when it is first needed."""

    def __init__(self, jpeg: bytes) -> None:
        self.jpeg = jpeg

    @cached_property
    def whole(self) -> Array:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))

    @cached_property
    def inside(self) -> Array:
        """Without the plain frame of a screenshot, or the bar of a caption."""
        grey = cv2.cvtColor(fitted(self.whole, 256), cv2.COLOR_RGB2GRAY)
        top, bottom = _longest_busy_run(grey)
        left, right = _longest_busy_run(grey[int(top * len(grey)) : int(bottom * len(grey)) or 1].T)
        height, width = self.whole.shape[:2]
        part = self.whole[
            int(top * height) : int(bottom * height), int(left * width) : int(right * width)
        ]
        return part if part.size else self.whole

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(fitted(self.inside, _KEYPOINT_SIDE, enlarge=True), cv2.COLOR_RGB2GRAY)

    @cached_property
    def keypoints(self) -> tuple[Array, Array]:
        """Their places in `grey`, and their SIFT descriptors."""
        sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.01)
        points, descriptors = sift.detectAndCompute(self.grey, None)
        places = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
        return places, descriptors if points else np.zeros((0, 128), np.float32)

    def square(self, side: int) -> Array:
        return cv2.resize(self.inside, (side, side), interpolation=cv2.INTER_AREA)


def fitted(pixels: Array, longest_side: int, *, enlarge: bool = False) -> Array:
    factor = longest_side / max(pixels.shape[:2])
    if factor >= 1 and not enlarge:
        return pixels
    size = [max(1, round(side * factor)) for side in pixels.shape[1::-1]]
    return cv2.resize(
        pixels, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    )


def _longest_busy_run(grey: Array) -> tuple[float, float]:
    """The start and end, as shares, of the most rows in a row that are not of the frame's shade."""
    edges = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    frame = int(np.bincount(edges).argmax())
    is_busy = (np.abs(grey.astype(np.int16) - frame) > 2).mean(1) > 0.45
    changes = np.flatnonzero(np.diff(is_busy, prepend=False, append=False)).reshape(-1, 2)
    start, end = max(changes.tolist(), key=lambda run: run[1] - run[0], default=(0, 0))
    # A frame has lines of exactly one shade. A bright sky or a dark room seldom does.
    outside = np.concatenate([grey[:start], grey[end:]])
    is_framed = (np.ptp(outside, axis=1) <= 2).any() and end - start >= _LEAST_INSIDE * len(grey)
    return (start / len(grey), end / len(grey)) if is_framed else (0, 1)
