"""Reads the text in a picture, with RapidOCR's networks."""

import asyncio
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np
from rapidocr.ch_ppocr_det.utils import DBPostProcess

from feedsift.inference.card import LINE_PIXELS
from feedsift.inference.matcher import MatcherNetworks

from .threads import off_the_loop
from .views import Array, View, fitted

_PAGE_SIDE = 640
# Pages and lines are padded to a multiple of this, so that the networks meet few shapes.
_STEP = 160
_LONGEST_LINE = 10 * _STEP
_MOST_LINES = 24
# The total length of what looks like lines of text, in their own heights. A word is about three.
_LEAST_TEXT = 14
_FIND_LINES = DBPostProcess(box_thresh=0.5, unclip_ratio=1.6, use_dilation=True)


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def may_hold_text(view: View) -> bool:
    """A test of a few milliseconds, for flat strips of sharp upright edges."""
    grey = cv2.cvtColor(fitted(view.whole, _PAGE_SIDE), cv2.COLOR_RGB2GRAY)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8)) > 80
    strips = cv2.morphologyEx(edges.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((1, 17), np.uint8))
    _, _, width, height, area = cv2.connectedComponentsWithStats(strips)[2][1:].T
    is_line = (
        (height >= 6) & (height <= 80) & (width > 2.5 * height) & (area > 0.45 * width * height)
    )
    return bool((width / height)[is_line].sum() >= _LEAST_TEXT)


async def read_text(view: View, networks: MatcherNetworks) -> list[str]:
    """All its text, and then its longest paragraph alone if there are several.

    In a screenshot, that leaves out the name, date and counts that blur what a post says.
    """
    page = fitted(view.whole, _PAGE_SIDE)
    heat = await networks.of_pixels("detect", _padded(page, rows=True))
    boxes = await off_the_loop(_find_lines, view.whole, heat[: len(page), : page.shape[1]])
    read = await asyncio.gather(*(networks.of_pixels("read", _cut(view.whole, b)) for b in boxes))
    alphabet = ["", *networks.card.alphabet]
    # A character is given for as many steps as it is wide, and class 0 lies between two.
    lines = ["".join(alphabet[int(c)] for c, _ in groupby(line)) for line in read]
    paragraphs = [" ".join(lines[number] for number in each) for each in _paragraphs(boxes)]
    return [" ".join(lines), max(paragraphs, key=len)] if len(paragraphs) > 1 else paragraphs


def _find_lines(pixels: Array, heat: Array) -> list[Box]:
    corners, _ = _FIND_LINES(np.ascontiguousarray(heat)[None, None], pixels.shape[:2])
    boxes = [Box(*cv2.boundingRect(np.asarray(each, np.int32))) for each in corners]
    boxes = sorted(boxes, key=lambda box: -box.width)[:_MOST_LINES]
    return sorted(boxes, key=lambda box: (box.top + box.height // 2, box.left))


def _cut(pixels: Array, box: Box) -> Array:
    length = min(_LONGEST_LINE, max(1, LINE_PIXELS * box.width // box.height))
    line = pixels[box.top : box.top + box.height, box.left : box.left + box.width]
    return _padded(cv2.resize(line, (length, LINE_PIXELS)), rows=False)


def _paragraphs(boxes: list[Box]) -> list[list[int]]:
    """The numbers of lines that follow closely, and are aligned at the left or in the middle."""
    paragraphs: list[list[int]] = []
    for number, box in enumerate(boxes):
        for paragraph in paragraphs:
            above = boxes[paragraph[-1]]
            shift = box.left - above.left
            offset = min(abs(shift), abs(shift + (box.width - above.width) / 2))
            if max(offset, box.top - above.top - above.height) < 0.7 * above.height:
                paragraph.append(number)
                break
        else:
            paragraphs.append([number])
    return paragraphs


def _padded(pixels: Array, *, rows: bool) -> Array:
    below, beside = -len(pixels) % _STEP if rows else 0, -pixels.shape[1] % _STEP
    return np.pad(pixels, [(0, below), (0, beside), (0, 0)], constant_values=127)
