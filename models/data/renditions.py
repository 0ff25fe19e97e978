"""Training images at a size and compression that say nothing about their class.

In Fakeddit every manipulated image is a full-size upload, and every other is Reddit's preview,
320 pixels wide. A model that saw them as they are would learn that and nothing else.
"""

import io
import random
import zlib
from pathlib import Path

from PIL import Image

from feedsift.errors import UnusableImage
from feedsift.images.preparation import Pixels, open_picture, prepare_image

PREVIEW_WIDTH = 320


def rendition(data: bytes, view: int) -> bytes:
    """View 0 is a preview like Reddit's. Later views are smaller or coarser, by chance."""
    width, quality = PREVIEW_WIDTH, 90
    if view:
        chance = random.Random(zlib.crc32(data) + view)
        width, quality = chance.randint(160, PREVIEW_WIDTH), chance.randint(35, 85)
    picture = open_picture(data, PREVIEW_WIDTH)
    height = min(max(1, round(picture.height * width / picture.width)), 8 * PREVIEW_WIDTH)
    file = io.BytesIO()
    picture.resize((width, height), Image.Resampling.LANCZOS).save(file, "JPEG", quality=quality)
    return file.getvalue()


def load_rendition(path: str, size: int, view: int) -> Pixels | None:
    """None if the file is no usable image."""
    try:
        return prepare_image(rendition(Path(path).read_bytes(), view), size)
    except UnusableImage:
        return None
