import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw, ImageFont, PngImagePlugin

from feedsift.common.image_folder import find_image
from feedsift.errors import UnusableImage
from feedsift.images.preparation import prepare_image
from tests.support.network import encoded, with_repeated_scans
from tests.support.pictures import blank_webp, phone_jpeg

CORNERS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (255, 255, 255)]], np.uint8)
PICTURE = Image.fromarray(CORNERS).resize((400, 300), Image.Resampling.NEAREST)
BLACK = Image.new("RGB", PICTURE.size)


def corners(data):
    pixels = prepare_image(data, 64)
    assert (pixels.shape, pixels.dtype) == ((64, 64, 3), np.uint8)
    return pixels[16::32, 16::32].astype(int)


def rotated(kind="JPEG"):
    (exif := Image.Exif())[0x0112] = 6
    return encoded(PICTURE.rotate(90, expand=True), kind, exif=exif.tobytes())


def with_a_decoy(kind):
    frames = {"append_images": [PICTURE, BLACK], "duration": [20, 5000, 20], "loop": 0}
    return encoded(PICTURE.rotate(180), kind, save_all=True, **frames)


def png_with(image, name, content):
    (info := PngImagePlugin.PngInfo()).add(name, content)
    return encoded(image, "PNG", pnginfo=info)


def swapped_by_its_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    return encoded(Image.merge("RGB", PICTURE.split()[::-1]), icc_profile=swapped)


def with_a_hole():
    """The white corner is transparent, with black under it."""
    image = PICTURE.convert("RGBA")
    image.paste((0, 0, 0, 0), (200, 150, 400, 300))
    return image


def problem(data):
    with pytest.raises(UnusableImage) as caught:
        prepare_image(data, 64)
    return caught.value.problem


FILES = {
    "jpeg": lambda: encoded(PICTURE),
    "progressive": lambda: encoded(PICTURE, progressive=True),
    "cmyk": lambda: encoded(PICTURE.convert("CMYK")),
    "rotated": rotated,
    "alpha": lambda: encoded(with_a_hole(), "PNG"),
    "palette": lambda: encoded(with_a_hole().quantize(4), "PNG"),
    "gif": lambda: encoded(
        PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(180)], loop=0
    ),
    "heic": lambda: encoded(PICTURE, "HEIF"),
    "rotated heic": lambda: rotated("HEIF"),
    "rotated avif": lambda: rotated("AVIF"),
    "rotated png": lambda: rotated("PNG"),
    "bmp": lambda: encoded(PICTURE, "BMP"),
    "gif with a decoy": lambda: with_a_decoy("GIF"),
    "png with a decoy": lambda: with_a_decoy("PNG"),
    "webp with a decoy": lambda: with_a_decoy("WEBP"),
    "gif that fades in": lambda: encoded(
        BLACK, "GIF", save_all=True, append_images=[PICTURE], loop=0
    ),
    "gif that ends": lambda: encoded(
        PICTURE.rotate(180), "GIF", save_all=True, append_images=[PICTURE]
    ),
    "png with a hidden picture": lambda: encoded(
        PICTURE.rotate(180),
        "PNG",
        save_all=True,
        default_image=True,
        append_images=[PICTURE, BLACK],
    ),
    "turned only by xmp": lambda: encoded(PICTURE, xmp=b'<x tiff:Orientation="6"/>'),
    "damaged exif": lambda: encoded(PICTURE, exif=b"Exif\0\0" + bytes(40)),
    "damaged profile": lambda: encoded(PICTURE, icc_profile=bytes(16) + b"RGB " + bytes(200)),
    "jpeg with no end": lambda: encoded(PICTURE)[:-2],
    "png with no end": lambda: encoded(PICTURE, "PNG")[:-12],
    "png with a huge text": lambda: png_with(
        PICTURE, b"zTXt", b"k\0\0" + zlib.compress(bytes(2**23))
    ),
    "linear png": lambda: png_with(
        PICTURE.point(lambda v: round(255 * (v / 255) ** 2.2)), b"gAMA", struct.pack(">I", 100_000)
    ),
    "swapped by its profile": swapped_by_its_profile,
    "webp": lambda: encoded(with_a_hole(), "WEBP"),
    "avif": lambda: encoded(with_a_hole(), "AVIF"),
    "large": lambda: encoded(PICTURE.resize((3000, 2000))),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_picture_that_a_person_sees(kind):
    assert np.abs(corners(FILES[kind]()) - CORNERS).max() < 12


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (64, 64), (1, 60_000), (2_000_000, 1)])
def test_any_shape_becomes_the_square(size):
    assert (corners(encoded(Image.new("RGB", size, (200, 100, 7)), "PNG")) == (200, 100, 7)).all()


def test_sixteen_bit_grey_is_scaled_and_not_clipped():
    grey = Image.fromarray(np.full((40, 40), 100 * 257, np.uint16))
    assert np.abs(corners(encoded(grey, "PNG")) - 100).max() <= 1


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"<!doctype html><p>Gone",
        encoded(PICTURE)[:1500],
        encoded(PICTURE, "PNG")[:300],
        encoded(PICTURE, "TIFF"),
    ],
    ids=["empty", "html", "cut jpeg", "cut png", "tiff"],
)
def test_what_is_not_a_whole_web_image_is_unreadable(data):
    assert problem(data) == "unreadable"


def test_a_decompression_bomb_is_refused_by_its_header():
    png = bytearray(encoded(PICTURE, "PNG"))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert problem(bytes(png)) == "too_large"


@pytest.mark.parametrize("progressive", [True, False])
def test_a_jpeg_of_very_many_scans_is_refused(progressive):
    assert problem(with_repeated_scans(PICTURE, 501, progressive=progressive)) == "too_large"


@pytest.mark.parametrize("kind", ["WEBP", "AVIF", "GIF"])
def test_the_pixel_limit_holds_for_every_format(kind, monkeypatch):
    monkeypatch.setattr("feedsift.images.preparation.MAX_PIXELS", 400 * 300 - 1)
    assert problem(encoded(PICTURE, kind)) == "too_large"


@pytest.mark.parametrize("progressive", [False, True])
def test_a_phones_largest_jpeg_is_read(progressive):
    assert np.abs(corners(phone_jpeg(progressive=progressive)) - (200, 100, 7)).max() < 4


def test_a_small_file_that_needs_too_much_memory_is_refused_by_its_header():
    assert corners(blank_webp(64)).max() == 0
    assert problem(blank_webp(7070)) == "too_large"
    png = bytearray(encoded(PICTURE, "PNG"))
    png[16:24] = struct.pack(">II", 1, 40_000_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert problem(bytes(png)) == "too_large"
    jpeg = bytearray(encoded(PICTURE, progressive=True, subsampling="4:4:4"))
    size_at = jpeg.index(b"\xff\xc2") + 5
    jpeg[size_at : size_at + 4] = struct.pack(">HH", 9000, 9000)
    assert problem(bytes(jpeg)) == "too_large"


@pytest.mark.parametrize("mode", ["RGBA", "P", "LA", "L"])
def test_reducing_in_strips_gives_the_same_pixels(mode, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (777, 555, 4), np.uint8)
    data = encoded(Image.fromarray(noise).convert(mode), "PNG")
    whole = prepare_image(data, 64)
    monkeypatch.setattr("feedsift.images.resizing._STRIP_PIXELS", 10_000)
    assert np.array_equal(prepare_image(data, 64), whole)


def test_a_notice_laid_out_like_imgurs_is_gone_but_another_dark_banner_is_not():
    notice = Image.new("L", (161, 81), 34)
    for box in [(7, 8, 114, 17), (7, 22, 155, 31), (7, 36, 151, 45), (7, 64, 60, 70)]:
        notice.paste(100, box)
    assert problem(encoded(notice)) == "gone"
    banner = Image.new("L", (161, 81), 34)
    ImageDraw.Draw(banner).text(
        (80, 40), "Good night", 255, ImageFont.load_default(20), anchor="mm"
    )
    assert corners(encoded(banner)).max() < 255


def test_an_id_cannot_name_a_file_outside_the_folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("secret.jpg", "images/a.PNG"):
        (tmp_path / name).touch()
    assert find_image(tmp_path / "images", "a").name == "a.PNG"
    assert find_image(tmp_path / "images", "../secret") is None
    assert find_image(tmp_path / "images", str(tmp_path / "secret")) is None
