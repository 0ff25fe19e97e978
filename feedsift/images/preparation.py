"""Image preparation, shared by training and serving: bytes to the picture that a person sees."""

import io
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext

import numpy as np
import pic_scale
from numpy.typing import NDArray
from PIL import Image, ImageOps

from feedsift.errors import UnusableImage

from . import decoding_memory

Pixels = NDArray[np.uint8]
Size = tuple[int, int]
# Called with the bytes that decoding will need, and entered for as long as that takes.
Allowance = Callable[[int], AbstractContextManager[object]]

# Above the 108 million of a phone's largest pictures. Memory is limited apart from this.
MAX_PIXELS = 110_000_000
# A real JPEG has about ten scans. Each costs a pass over all pixels, and takes only a few bytes.
MAX_SCANS = 500
LARGE_BYTES = 512 * 1024

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF")
_STRIP_PIXELS = 2**20
_large_image_lock = threading.Lock()
# Which cells of a 16 x 8 grid are brighter than the mean in imgur's "image removed" notice.
_REMOVED_NOTICE = np.unpackbits(
    np.frombuffer(bytes.fromhex("40007fe0ffff2fbc6ffe00007c002000"), "B")
)

# The check below is stricter than Pillow's, which would only add a warning.
Image.MAX_IMAGE_PIXELS = None


def _one_large_at_a_time(needed: int) -> AbstractContextManager[object]:
    return _large_image_lock if needed > decoding_memory.SMALL_BYTES else nullcontext()


def prepare_image(data: bytes, size: int, allowance: Allowance = _one_large_at_a_time) -> Pixels:
    """Gives the picture as a square of RGB bytes, or raises `UnusableImage`.

    Every picture is stretched to the same size, so a model cannot learn from the original's.
    """
    return np.asarray(_decode(data, size, lambda _: (size, size), allowance))


def open_picture(data: bytes, at_least: int) -> Image.Image:
    """Gives the picture upright and in its own proportions, or raises `UnusableImage`.

    A larger one is reduced until its shorter side has `at_least` pixels.
    """
    return _decode(data, at_least, lambda s: _scaled(s, at_least / min(s)), _one_large_at_a_time)


def make_thumbnail(data: bytes, size: int, allowance: Allowance) -> bytes:
    """A new JPEG whose shorter side has at most `size` pixels, and its longer four times that."""
    picture = _decode(data, size, lambda s: _scaled(s, size / max(min(s), max(s) / 4)), allowance)
    picture.save(file := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return file.getvalue()


def _scaled(size: Size, factor: float) -> Size:
    width, height = (max(1, round(side * min(1, factor))) for side in size)
    return width, height


def _decode(
    data: bytes, at_least: int, target_for: Callable[[Size], Size], allowance: Allowance
) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = image.width * image.height
        if pixels > MAX_PIXELS or (image.format in ("JPEG", "MPO") and _scans(data) > MAX_SCANS):
            raise UnusableImage("too_large")
        needed = decoding_memory.needed_for_coefficients(image, data)
        image.draft("RGB", (at_least, at_least))
        needed += decoding_memory.needed_for_pixels(image)
        if needed > decoding_memory.MAX_BYTES:
            raise UnusableImage("too_large")
        # Closing the image frees its pixels before another process may decode a large one.
        with allowance(needed), closing(image):
            # Given the whole file at once, the decoder takes the GIL only once.
            image.decodermaxblock = len(data)
            ImageOps.exif_transpose(image, in_place=True)
            if _is_removed_notice(image):
                raise UnusableImage("gone")
            return _resized_on_white(image, target_for(image.size))
    except UnusableImage:
        raise
    except MemoryError as error:
        raise UnusableImage("too_large") from error
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnusableImage("unreadable") from error


def _scans(jpeg: bytes) -> int:
    """Counts a JPEG's start-of-scan markers, several times as fast as `bytes.count` would."""
    pairs = (np.frombuffer(jpeg, "<u2", (len(jpeg) - start) // 2, start) for start in (0, 1))
    return sum(int(np.count_nonzero(values == 0xDAFF)) for values in pairs)


def _resized_on_white(image: Image.Image, size: Size) -> Image.Image:
    """Resizes as Pillow's bicubic filter does, but three times as fast."""
    across, down = (max(1, have // (2 * want)) for have, want in zip(image.size, size, strict=True))

    def reduced(part: Image.Image) -> Image.Image:
        return _on_white(part).reduce((across, down)) if across * down > 1 else _on_white(part)

    rows = down * max(1, _STRIP_PIXELS // (image.width * down))
    if rows >= image.height or (image.mode == "RGB" and not image.has_transparency_data):
        smaller = reduced(image)
    else:
        # Strip by strip gives the same pixels, without full-size copies in other modes.
        smaller = Image.new("RGB", (-(-image.width // across), -(-image.height // down)))
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            smaller.paste(reduced(strip), (0, top // down))
    resized: Image.Image = pic_scale.resize(smaller, size, pic_scale.Resampling.CATMULL_ROM)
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
