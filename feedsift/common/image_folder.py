"""Finds a post's image in a folder of `<id>.<ext>` files."""

from pathlib import Path

EXTENSIONS = ("jpg", "jpeg", "png", "webp", "gif", "avif", "heic", "heif", "bmp")


def find_image(folder: Path | None, post_id: str) -> Path | None:
    """`<id>.<ext>` in the folder. An id cannot reach outside it."""
    if folder is None or not is_file_name(post_id):
        return None
    names = (f"{post_id}.{e}" for ext in EXTENSIONS for e in (ext, ext.upper()))
    return next((folder / name for name in names if (folder / name).is_file()), None)


def is_file_name(post_id: str) -> bool:
    return set(post_id).isdisjoint("/\\\0") and len(post_id.encode()) <= 240
