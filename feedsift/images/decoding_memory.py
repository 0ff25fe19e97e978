"""How much memory decoding an image takes, told from its header."""

import os
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from PIL import Image, ImageFile, JpegImagePlugin

from .frames import is_animation

# An image that needs more is `too_large`.
MAX_BYTES = 256 * 2**20
# Images that need more than this are decoded one at a time.
SMALL_BYTES = 32 * 2**20

# Peak bytes for each pixel. These decoders hold several copies of the whole picture.
_BYTES_PER_PIXEL = {"WEBP": 13, "AVIF": 18, "HEIF": 10, "GIF": 3}
# An animation is put together in colour, and keeps the frame before.
_ANIMATED_BYTES_PER_PIXEL = 17
# For the strips that are being resized, and for the libraries' own needs.
_SLACK_BYTES = 96 * 2**20


def needed_for_coefficients(image: ImageFile.ImageFile, data: bytes) -> int:
    """A JPEG of several scans is held whole, however small its result. Call this before `draft`."""
    if not isinstance(image, JpegImagePlugin.JpegImageFile) or image.fp is None:
        return 0
    # Opening stops after the first scan's header, whose length tells how many components it has.
    end, samplings = image.fp.tell(), [across * down for _, across, down, _ in image.layer]
    has_all_components = data.startswith(b"\xff\xda", end - 8 - 2 * len(samplings))
    if has_all_components and not image.info.get("progressive"):
        return 0
    return 2 * image.width * image.height * sum(samplings) // max(samplings)


def needed_for_pixels(image: Image.Image) -> int:
    stored = 1 if image.mode in ("1", "L", "P") else 4
    per_pixel = _BYTES_PER_PIXEL.get(image.format or "", stored)
    if is_animation(image):
        per_pixel = max(per_pixel, _ANIMATED_BYTES_PER_PIXEL)
    # Whole rows are buffered, and each row has a pointer. That matters for extreme shapes.
    return per_pixel * image.width * image.height + 64 * image.width + 32 * image.height


@contextmanager
def limited_to(needed: int) -> Iterator[None]:
    """Makes allocations fail well beyond what the header promised, for a header that lies.

    It limits the whole process, so only a decoder's own process may use it.
    """
    if sys.platform != "linux":
        yield
        return
    before = resource.getrlimit(resource.RLIMIT_DATA)
    in_use = int(os.pread(_statm(), 256, 0).split()[5]) * resource.getpagesize()
    limit = in_use + needed + _SLACK_BYTES
    if before[0] != resource.RLIM_INFINITY:
        limit = min(limit, before[0])
    resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@cache
def _statm() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)
