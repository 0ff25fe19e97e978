"""Training images at a size and compression that say nothing about their class.

In Fakeddit every manipulated image is a full-size upload, and every other is Reddit's preview,
320 pixels wide. A model that saw them as they are would learn that and nothing else.
"""

import io
import random
import zlib

from PIL import Image

from feedsift.images.preparation import open_picture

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
