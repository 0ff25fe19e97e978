"""`feedsift dataset`: checks a Fakeddit folder, and downloads the images that it lacks."""

import asyncio
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from feedsift.common.files import replacing
from feedsift.common.image_folder import is_file_name
from feedsift.common.terminal import progress_bars
from feedsift.errors import UnusableImage
from feedsift.images.fetcher import ImageFetcher
from feedsift.images.preparation import open_picture
from feedsift.records.labels import SIX_WAY
from feedsift.records.post import Post
from feedsift.settings import Settings

from . import dataset

# Ids whose link is dead for good, so that the next run does not ask again.
DROPPED_FILE = "dropped_images.txt"


def check_folder(folder: Path, extra: list[Path]) -> list[Post]:
    """Prints what each file holds. Returns the posts whose image may still be had."""
    files = {*dataset.training_files(folder, titles_only=False), *folder.glob("multimodal_*.tsv")}
    record = folder / DROPPED_FILE
    lines = record.read_text("utf-8").splitlines() if record.exists() else []
    dropped = {line.partition(" ")[0] for line in lines}
    missing: dict[str, Post] = {}
    for path in sorted({*files, *extra}):
        classes, images = Counter[str](), Counter[str]()
        for post, label, image in dataset.read_examples(path, 6, dataset.image_folder(folder)):
            classes[SIX_WAY[label]] += 1
            if image or post.id in dropped:
                images["present" if image else "dropped"] += 1
            elif post.image_url and is_file_name(post.id):
                images["missing"] += 1
                missing[post.id] = Post(post.id, "", post.images)
            else:
                images["with no link"] += 1
        print(f"{path.name}: {classes.total():,} posts")
        print(f"  classes: {counted(classes)}\n  images: {counted(images)}")
    return list(missing.values())


async def download_images(folder: Path, posts: list[Post], settings: Settings) -> Counter[str]:
    """May be interrupted at any time: a file appears only when it is whole."""
    images = dataset.image_folder(folder)
    images.mkdir(exist_ok=True)
    outcomes = Counter[str]()

    async def work(queue: Iterator[Post]) -> None:
        for post in queue:
            try:
                data = await fetcher.fetch(post.image_url or "")
                await asyncio.to_thread(_save, images, post.id, data)
                outcomes["downloaded"] += 1
            except UnusableImage as error:
                outcomes[error.problem] += 1
                if error.problem in ("gone", "unreadable"):
                    record.write(f"{post.id} {error.problem}\n")
            bars.advance(bar)

    with (
        progress_bars() as bars,
        (folder / DROPPED_FILE).open("a", buffering=1, encoding="utf-8") as record,
    ):
        bar, queue = bars.add_task("Downloading", total=len(posts)), iter(posts)
        async with ImageFetcher(settings) as fetcher:
            await asyncio.gather(*(work(queue) for _ in range(settings.image_host_connections)))
    return outcomes


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def _save(images: Path, post_id: str, data: bytes) -> None:
    open_picture(data, 32)
    kind = (Image.open(io.BytesIO(data)).format or "").lower()
    extension = "jpg" if kind in ("jpeg", "mpo") else kind
    with replacing(images / f"{post_id}.{extension}") as partial:
        partial.write_bytes(data)
