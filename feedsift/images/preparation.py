"""Image preparation, shared by training and serving: bytes to the picture that a person sees."""

import io
import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pic_scale
from numpy.typing import NDArray
from PIL import Image, ImageOps

from feedsift.errors import UnusableImage

Pixels = NDArray[np.uint8]
Lock = AbstractContextManager[object]

MAX_PIXELS = 50_000_000
# A real JPEG has about ten scans. Each costs a pass over all pixels, and takes only a few bytes.
MAX_SCANS = 500
LARGE_BYTES = 512 * 1024

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF")
# Larger images are decoded one at a time, which bounds memory.
_LARGE_PIXELS = 4_000_000
_large_image_lock = threading.Lock()
# Which cells of a 16 x 8 grid are brighter than the mean in imgur's "image removed" notice.
_REMOVED_NOTICE = np.unpackbits(
    np.frombuffer(bytes.fromhex("40007fe0ffff2fbc6ffe00007c002000"), "B")
)

# The check below is stricter than Pillow's, which would only add a warning.
Image.MAX_IMAGE_PIXELS = None


def prepare_image(data: bytes, size: int, large_image_lock: Lock = _large_image_lock) -> Pixels:
    """Gives the picture as a square of RGB bytes, or raises `UnusableImage`.

    Every picture is stretched to the same size, so a model cannot learn from the original's.
    """
    return np.asarray(_decode(data, size, large_image_lock, square=True))


def open_picture(data: bytes, at_least: int) -> Image.Image:
    """Gives the picture upright and in its own proportions, or raises `UnusableImage`.

    A larger one is reduced until its shorter side has `at_least` pixels.
    """
    return _decode(data, at_least, _large_image_lock, square=False)


def _decode(data: bytes, size: int, large_image_lock: Lock, *, square: bool) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = image.width * image.height
        if pixels > MAX_PIXELS or (image.format in ("JPEG", "MPO") and _scans(data) > MAX_SCANS):
            raise UnusableImage("too_large")
        with large_image_lock if pixels > _LARGE_PIXELS else nullcontext(), image:
            image.draft("RGB", (size, size))
            # Given the whole file at once, the decoder takes the GIL only once.
            image.decodermaxblock = len(data)
            ImageOps.exif_transpose(image, in_place=True)
            if _is_removed_notice(image):
                raise UnusableImage("gone")
            scale = min(1, size / min(image.size))
            fitted = (round(image.width * scale), round(image.height * scale))
            target = (size, size) if square else fitted
            return _resized(_on_white(image), target)
    except UnusableImage:
        raise
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnusableImage("unreadable") from error


def _scans(jpeg: bytes) -> int:
    """Counts a JPEG's start-of-scan markers, several times as fast as `bytes.count` would."""
    pairs = (np.frombuffer(jpeg, "<u2", (len(jpeg) - start) // 2, start) for start in (0, 1))
    return sum(int(np.count_nonzero(values == 0xDAFF)) for values in pairs)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Resizes as Pillow's bicubic filter does, but three times as fast."""
    across, down = (max(1, have // (2 * want)) for have, want in zip(image.size, size, strict=True))
    if across * down > 1:
        image = image.reduce((across, down))
    resized: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.CATMULL_ROM)
    return resized


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # `convert` would clip 16-bit values instead of scaling them.
        image = image.point(lambda value: value / 257).convert("L")
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page


def _is_removed_notice(image: Image.Image) -> bool:
    if image.width > 400 or abs(image.width / image.height - 2) > 0.05:
        return False
    cells = np.asarray(_on_white(image).convert("L").resize((16, 8), Image.Resampling.BOX)).ravel()
    return bool(cells.mean() < 80 and ((cells > cells.mean()) != _REMOVED_NOTICE).sum() <= 12)
