"""Pictures for tests: small files that take much memory to decode, and stand-ins for photos."""

import struct

import numpy as np
from PIL import Image

from .network import encoded


def blank_webp(side):
    """A lossless WebP of one colour has the same few bytes at any size."""
    data = bytearray(encoded(Image.new("RGB", (8, 8)), "WEBP", lossless=True))
    data[21:25] = struct.pack("<I", (side - 1) | (side - 1) << 14)
    return bytes(data)


def phone_jpeg(**options):
    return encoded(Image.new("RGB", (8160, 6144), (200, 100, 7)), **options)


# Each needs nearly as much memory as is allowed.
LARGEST = {
    "progressive jpeg": lambda: encoded(Image.new("RGB", (10_400, 8000)), progressive=True),
    "cmyk jpeg": lambda: encoded(Image.new("CMYK", (5700, 5700)), progressive=True),
    "png": lambda: encoded(Image.new("RGBA", (8100, 8100)), "PNG", compress_level=1),
    "grey png": lambda: encoded(Image.new("I;16", (8100, 8100)), "PNG", compress_level=1),
    "tall png": lambda: encoded(Image.new("RGB", (1, 7_000_000)), "PNG", compress_level=1),
    "wide png": lambda: encoded(Image.new("RGBA", (3_900_000, 1)), "PNG", compress_level=1),
    "gif": lambda: encoded(Image.new("P", (9400, 9400)), "GIF", transparency=0, disposal=2),
    "webp": lambda: blank_webp(4500),
    "avif": lambda: encoded(Image.new("RGBA", (3800, 3800)), "AVIF", subsampling="4:4:4", speed=10),
}


def scene(seed):
    """Soft blobs of colour, with as much detail as a photo."""
    random = np.random.default_rng(seed)
    layers = (
        Image.fromarray(random.integers(0, 255, (n * 3, n * 4, 3), np.uint8)) for n in (2, 6, 16)
    )
    return Image.fromarray(
        np.mean([layer.resize((480, 360)) for layer in layers], 0).astype(np.uint8)
    )
