"""Image preparation, shared by training and serving: bytes to the picture that a person sees."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from feedsift.errors import UnusableImage

from . import decoding_memory
from .frames import is_animation, seek_longest_shown
from .resizing import Size, on_white, resized_on_white

Pixels = NDArray[np.uint8]
# Called with the bytes that decoding will need, and entered for as long as that takes.
Allowance = Callable[[int], AbstractContextManager[object]]

# Above the 108 million of a phone's largest pictures. Memory is limited apart from this.
MAX_PIXELS = 110_000_000
# A real JPEG has about ten scans. Each costs a pass over all pixels, and takes only a few bytes.
MAX_SCANS = 500
LARGE_BYTES = 512 * 1024

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "BMP")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_forgiving_lock = threading.Lock()
_large_image_lock = threading.Lock()
# Which cells of a 16 x 8 grid are brighter than the mean in imgur's "image removed" notice.
_REMOVED_NOTICE = np.unpackbits(
    np.frombuffer(bytes.fromhex("40007fe0ffff2fbc6ffe00007c002000"), "B")
)

# The check below is stricter than Pillow's, which would only add a warning.
Image.MAX_IMAGE_PIXELS = None
# A file's thumbnail need not show what its picture does.
pillow_heif.register_heif_opener(
    thumbnails=False, depth_images=False, aux_images=False, decode_threads=1
)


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
        try:
            return _picture(_open(data), data, at_least, target_for, allowance)
        except (OSError, SyntaxError, ValueError):
            with _forgiving_damage():
                picture = _picture(_open(data), data, at_least, target_for, allowance)
        # A browser shows as much of a damaged file as it can. Under half is too little to judge.
        if picture.crop((0, picture.height // 2, *picture.size)).getcolors(1):
            raise UnusableImage("unreadable")
        return picture
    except UnusableImage:
        raise
    except MemoryError as error:
        raise UnusableImage("too_large") from error
    except Exception as error:  # Decoders raise many types on damaged files.
        raise UnusableImage("unreadable") from error


@contextmanager
def _forgiving_damage() -> Iterator[None]:
    with _forgiving_lock:
        ImageFile.LOAD_TRUNCATED_IMAGES = True
        try:
            yield
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = False


def _open(data: bytes) -> ImageFile.ImageFile:
    image = Image.open(io.BytesIO(data), formats=_FORMATS)
    pixels = image.width * image.height
    if pixels > MAX_PIXELS or (image.format in ("JPEG", "MPO") and _scans(data) > MAX_SCANS):
        raise UnusableImage("too_large")
    return image


def _picture(
    image: ImageFile.ImageFile,
    data: bytes,
    at_least: int,
    target_for: Callable[[Size], Size],
    allowance: Allowance,
) -> Image.Image:
    needed = decoding_memory.needed_for_coefficients(image, data)
    image.draft("RGB", (at_least, at_least))
    needed += decoding_memory.needed_for_pixels(image)
    if needed > decoding_memory.MAX_BYTES:
        raise UnusableImage("too_large")
    turn = _turn_upright(image)
    # Closing the image frees its pixels before another process may decode a large one.
    with allowance(needed), closing(image):
        # Given the whole file at once, the decoder takes the GIL only once.
        image.decodermaxblock = len(data)
        if is_animation(image):
            seek_longest_shown(image)
        image.load()
        if _is_removed_notice(image):
            raise UnusableImage("gone")
        picture = resized_on_white(image, target_for(image.size))
    return picture if turn is None else picture.transpose(turn)


def _turn_upright(image: Image.Image) -> Image.Transpose | None:
    """Browsers obey only EXIF, and not in a WebP. Pillow would also obey XMP."""
    if image.format != "WEBP" and "exif" in image.info:
        # Damaged metadata says nothing, and is no reason to refuse the picture.
        with suppress(Exception):
            (exif := Image.Exif()).load(image.info["exif"])
            return _TURNS.get(exif[ExifTags.Base.Orientation])
    return None


def _scans(jpeg: bytes) -> int:
    """Counts a JPEG's start-of-scan markers, several times as fast as `bytes.count` would."""
    pairs = (np.frombuffer(jpeg, "<u2", (len(jpeg) - start) // 2, start) for start in (0, 1))
    return sum(int(np.count_nonzero(values == 0xDAFF)) for values in pairs)


def _is_removed_notice(image: Image.Image) -> bool:
    if image.width > 400 or abs(image.width / image.height - 2) > 0.05:
        return False
    cells = np.asarray(on_white(image).convert("L").resize((16, 8), Image.Resampling.BOX)).ravel()
    return bool(cells.mean() < 80 and ((cells > cells.mean()) != _REMOVED_NOTICE).sum() <= 12)
