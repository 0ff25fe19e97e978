"""Chooses the frame that stands for an animation."""

from itertools import count

from PIL import Image

# Each frame costs as much as a picture, so only the start is looked at.
_WATCHED_MS = 2000
_MOST_FRAMES = 50
_MOST_PIXELS = 8_000_000


def is_animation(image: Image.Image) -> bool:
    """A phone's JPEG or HEIC also has several frames, such as a depth map, but shows one."""
    return image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)


def seek_longest_shown(image: Image.Image) -> None:
    """Goes to the frame that stays longest. Among equals, that is the first that is not blank."""
    # An animated PNG may start with a picture that only programs without animation show.
    first = int(bool(image.info.get("default_image")))
    most_frames = min(_MOST_FRAMES, max(2, _MOST_PIXELS // (image.width * image.height)))
    plays_once = image.info.get("loop", 1 if image.format == "GIF" else 0) != 0
    best, best_rank, watched = first, (0.0, False), 0.0
    for frame in count(first):
        try:
            image.seek(frame)
            if frame - first >= most_frames or watched >= _WATCHED_MS:
                break
            image.load()
        except EOFError:
            # An animation that ends stays on its last frame.
            best = frame - 1 if plays_once else best
            break
        shown = _milliseconds_shown(image)
        watched += shown
        if (shown, True) > best_rank:
            rank = shown, image.getcolors(1) is None
            best, best_rank = (frame, rank) if rank > best_rank else (best, best_rank)
    image.seek(best)


def _milliseconds_shown(image: Image.Image) -> float:
    """Browsers slow down frames of 10 ms or less."""
    duration = float(image.info.get("duration") or 0)
    return duration if duration > 10 else 100
