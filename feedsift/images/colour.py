"""Brings a picture's colours to sRGB, as a browser does before it shows them."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

Conversion = Callable[[Image.Image], Image.Image]

_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
# A print profile takes about half of this.
_MAX_PROFILE_BYTES = 4 * 2**20
_LEVELS = np.arange(0, 256, 51, dtype=np.uint8)
_COLOURS = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), -1).reshape(1, -1, 3)
_SAMPLE = Image.fromarray(_COLOURS)


def to_srgb(mode: str, info: dict[Any, Any]) -> Conversion | None:
    """The conversion to RGB that an image with this metadata needs, if any.

    A profile that is damaged, or that is for another mode, is ignored.
    """
    if profile := info.get("icc_profile"):
        space = _MODES.get(profile[16:20])
        own = "L" if mode[0] in "1LI" else "CMYK" if mode == "CMYK" else "RGB"
        if space == own and len(profile) <= _MAX_PROFILE_BYTES:
            return _from_profile(profile, space)
    gamma = info.get("gamma")
    # PNG stores 1 / 2.2 for colours that are sRGB already.
    if gamma and "srgb" not in info and abs(2.2 * gamma - 1) > 0.05:
        linear = np.linspace(0, 1, 256) ** (1 / gamma)
        curve = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        return lambda image: image.point(np.rint(255 * curve).astype(int).tolist() * 3)
    return None


@lru_cache(8)
def _from_profile(profile: bytes, mode: str) -> Conversion | None:
    with suppress(ImageCms.PyCMSError, OSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
        # Most profiles are one of the many copies of sRGB, and would only cost time.
        if mode != "RGB" or np.abs(np.asarray(transform.apply(_SAMPLE), int) - _COLOURS).max() > 1:
            return lambda image: transform.apply(image.convert(mode))
    return None
