"""Whether one picture is another, cropped, captioned, mirrored or filtered."""

import cv2
import numpy as np

from .views import Array, View

_LEAST_KEYPOINTS = 10
_RATIO = 0.8
_TILE = 24
_LEAST_TILES = 8
_LEAST_ROWS = 3
_MOST_STRETCH = 2
_LEAST_SPREAD = 5
_LEAST_CORRELATION = 0.6
# The share of tiles that must agree.
SAME_PICTURE = 0.4
# A mirror turns a SIFT descriptor's rows, and the directions in each cell, round.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def agreement(picture: View, known: View) -> float:
    """Lays one over the other by their keypoints, and gives the share of tiles that then agree.

    Keypoints alone would match any two photos with the same caption or frame.
    """
    (places, descriptors), (known_places, known_descriptors) = picture.keypoints, known.keypoints
    if min(len(places), len(known_places)) < _LEAST_KEYPOINTS:
        return _agreeing_tiles(cv2.resize(picture.grey, known.grey.shape[::-1]), known.grey, None)
    best = 0.0
    for ours in (descriptors, np.ascontiguousarray(descriptors[:, _MIRRORED])):
        pairs = cv2.BFMatcher().knnMatch(ours, known_descriptors, k=2)
        # One pair for each known point, or many points could be mapped onto a single one.
        clear = {a.trainIdx: a.queryIdx for a, b in pairs if a.distance < _RATIO * b.distance}
        if len(clear) < _LEAST_KEYPOINTS:
            continue
        affine, fits = cv2.estimateAffine2D(
            places[[*clear.values()]], known_places[[*clear]], ransacReprojThreshold=4, maxIters=500
        )
        if affine is None or fits.sum() < _LEAST_KEYPOINTS:
            continue
        if np.linalg.cond(affine[:, :2]) <= _MOST_STRETCH:
            best = max(best, _laid_over(picture.grey, known.grey, affine))
        if best >= SAME_PICTURE:
            break
    return best


def _laid_over(grey: Array, known: Array, affine: Array) -> float:
    """Compares at the resolution of the coarser one."""
    if abs(np.linalg.det(affine[:, :2])) < 1:
        return _agreeing_tiles(*_warped(grey, known, affine))
    return _agreeing_tiles(*_warped(known, grey, cv2.invertAffineTransform(affine)))


def _warped(fine: Array, coarse: Array, affine: Array) -> tuple[Array, Array, Array]:
    size = coarse.shape[::-1]
    return (
        cv2.warpAffine(fine, affine, size),
        coarse,
        cv2.warpAffine(np.ones_like(fine), affine, size),
    )


def _agreeing_tiles(first: Array, second: Array, covered: Array | None) -> float:
    if min(first.shape) < _TILE:
        return 0
    ours, theirs = (_tiles(cv2.GaussianBlur(each, (0, 0), 1.2)) for each in (first, second))
    ours, theirs = ours - ours.mean(1, keepdims=True), theirs - theirs.mean(1, keepdims=True)
    spreads = ours.std(1), theirs.std(1)
    counted = np.maximum(*spreads) > _LEAST_SPREAD
    if covered is not None:
        counted &= _tiles(covered).min(1) > 0
    if counted.sum() < _LEAST_TILES:
        return 0
    agrees = (ours * theirs).mean(1) > _LEAST_CORRELATION * spreads[0] * spreads[1]
    # Captions lie at the top and the bottom, so the rows between must agree too.
    rows = np.arange(len(ours)) // (first.shape[1] // _TILE)
    top, bottom = rows[counted].min(), rows[counted].max()
    middle = counted & (np.abs(rows - (top + bottom) / 2) <= (bottom - top) / 4)
    if bottom - top < _LEAST_ROWS or middle.sum() < _LEAST_TILES / 2:
        return 0
    return float(min(agrees[counted].mean(), agrees[middle].mean()))


def _tiles(grey: Array) -> Array:
    rows, columns = (side // _TILE for side in grey.shape)
    cut = grey[: rows * _TILE, : columns * _TILE].astype(np.float32)
    return cut.reshape(rows, _TILE, columns, _TILE).swapaxes(1, 2).reshape(rows * columns, -1)
