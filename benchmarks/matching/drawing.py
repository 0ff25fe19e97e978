"""Pictures as reposts change them."""

import random
import textwrap

from PIL import Image, ImageDraw, ImageFont, ImageOps


def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.load_default(size)


def crop(picture: Image.Image, chance: random.Random) -> Image.Image:
    """Without a fifth of its width and of its height."""
    left, top = (chance.uniform(0, 0.2) * side for side in picture.size)
    return picture.crop((left, top, left + 0.8 * picture.width, top + 0.8 * picture.height))


def caption(picture: Image.Image, _: random.Random) -> Image.Image:
    """Every picture gets the same words, as in a meme."""
    drawn, font = picture.copy(), _font(max(8, picture.width // 12))
    for words, height, anchor in (
        ("SHARE THIS NOW", 0.02, "ma"),
        ("THEY HID IT FROM YOU", 0.98, "md"),
    ):
        place, stroke = (picture.width / 2, height * picture.height), 1 + picture.width // 300
        ImageDraw.Draw(drawn).text(
            place, words, "white", font, anchor, stroke_width=stroke, stroke_fill="black"
        )
    return drawn


def screenshot(picture: Image.Image | None, chance: random.Random, words: str = "") -> Image.Image:
    """A post in a phone's app, light or dark. By default every one has the same words."""
    paper, ink = chance.choice([("white", "#111"), ("#15202b", "#eee")])
    lines = textwrap.wrap(words or "Everyone needs to see this before it is taken down", 44)
    photo = picture and ImageOps.contain(picture, (560, 700))
    top = 120 + 34 * len(lines)
    page = Image.new("RGB", (640, top + (photo.height if photo else 0) + 130), paper)
    draw = ImageDraw.Draw(page)
    draw.ellipse((40, 30, 100, 90), "#4a90d9")
    draw.text((116, 32), "An account", ink, _font(24))
    draw.text((116, 62), "@an_account", "#888", _font(20))
    for number, line in enumerate(lines):
        draw.text((40, 108 + 34 * number), line, ink, _font(25))
    if photo:
        page.paste(photo, (40, top))
    draw.text((40, page.height - 100), "9:41 PM - 1,204 Reposts - 8,310 Likes", "#888", _font(20))
    return page


def mirror(picture: Image.Image, _: random.Random) -> Image.Image:
    return ImageOps.mirror(picture)


CHANGES = {change.__name__: change for change in (crop, caption, screenshot, mirror)}
