"""Makes a decoded picture small, opaque and RGB, without a second copy at full size."""

import pic_scale
from PIL import Image

from .colour import to_srgb

Size = tuple[int, int]
_STRIP_PIXELS = 2**20


def resized_on_white(image: Image.Image, size: Size) -> Image.Image:
    """Resizes as Pillow's bicubic filter does, but three times as fast. The result is sRGB."""
    across, down = (max(1, have // (2 * want)) for have, want in zip(image.size, size, strict=True))
    convert = to_srgb(image.mode, image.info)
    # Inks are converted while they are still inks. Other colours can wait until there are few.
    of_inks = convert if image.mode == "CMYK" else None

    def reduced(part: Image.Image) -> Image.Image:
        part = part if of_inks else on_white(part)
        part = part.reduce((across, down)) if across * down > 1 else part
        return of_inks(part) if of_inks else part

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
    return convert(resized) if convert and not of_inks else resized


def on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # `convert` would clip 16-bit values instead of scaling them.
        image = image.point(lambda value: value / 257).convert("L")
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(layer, mask=layer)
    return page
