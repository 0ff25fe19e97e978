"""Image preparation, shared by training and serving: bytes to the picture that a person sees."""

import io
import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import pic_scale
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .errors import ImageProblem

Pixels = NDArray[np.uint8]
Lock = AbstractContextManager[object]

MAX_PIXELS = 50_000_000
# A real JPEG has about ten. Each is a pass over all pixels, and can be written in a few bytes.
MAX_SCANS = 500
LARGE_BYTES = 512 * 1024
EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "avif")

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF")
# Larger images are decoded one at a time, which bounds memory.
_LARGE_PIXELS = 4_000_000
_large_turn = threading.Lock()
# Which cells of a 16 x 8 grid are brighter than the mean in imgur's "image removed" notice.
_REMOVED_NOTICE = np.unpackbits(
    np.frombuffer(bytes.fromhex("40007fe0ffff2fbc6ffe00007c002000"), "B")
)

# The check below is stricter than Pillow's, which would only add a warning.
Image.MAX_IMAGE_PIXELS = None


class UnusableImage(Exception):
    def __init__(self, problem: ImageProblem) -> None:
        super().__init__(problem)
        self.problem = problem


def prepare_image(data: bytes, size: int, large_turn: Lock = _large_turn) -> Pixels:
    """A square of RGB bytes. Its size and shape say nothing about the original's."""
    return np.asarray(_decode(data, size, large_turn, square=True))


def open_picture(data: bytes, at_least: int) -> Image.Image:
    """Upright RGB in its own proportions, reduced if it is much larger than `at_least`."""
    return _decode(data, at_least, _large_turn, square=False)


def find_image(folder: Path | None, post_id: str) -> Path | None:
    """`<id>.<ext>` in the folder. An id cannot reach outside it."""
    if folder is None or not is_file_name(post_id):
        return None
    names = (f"{post_id}.{e}" for ext in EXTENSIONS for e in (ext, ext.upper()))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def is_file_name(post_id: str) -> bool:
    return set(post_id).isdisjoint("/\\\0") and len(post_id.encode()) <= 240


def _decode(data: bytes, size: int, large_turn: Lock, *, square: bool) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = image.width * image.height
        if pixels > MAX_PIXELS or (image.format in ("JPEG", "MPO") and _scans(data) > MAX_SCANS):
            raise UnusableImage("too_large")
        with large_turn if pixels > _LARGE_PIXELS else nullcontext(), image:
            image.draft("RGB", (size, size))
            # In one piece, the decoder waits for Python's lock only once.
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
    """Counts their markers, several times as fast as `bytes.count`."""
    pairs = (np.frombuffer(jpeg, "<u2", (len(jpeg) - start) // 2, start) for start in (0, 1))
    return sum(int(np.count_nonzero(values == 0xDAFF)) for values in pairs)


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Pillow's bicubic filter, computed three times as fast."""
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
