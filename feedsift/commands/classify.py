"""`feedsift classify`: the worker's verdicts for a file, with no server."""

import sys
from collections.abc import Callable
from pathlib import Path

from feedsift.common.terminal import progress_bars, warn
from feedsift.errors import BadPost
from feedsift.images.fetcher import ImageFetcher
from feedsift.images.sources import FolderImages, WebImages
from feedsift.inference.engines import open_engine
from feedsift.judging.in_order import judge_in_order
from feedsift.judging.judge import Judge
from feedsift.judging.rules import Rules
from feedsift.matching.importing import Importer, bank_name
from feedsift.matching.matcher import open_matcher
from feedsift.reading import read_posts
from feedsift.reading.banks import read_bank
from feedsift.records.verdict import Outcome
from feedsift.settings import Settings
from feedsift.stack.shipped_models import prepare_local_engine


def _print_line(outcome: Outcome) -> None:
    sys.stdout.buffer.write(outcome.to_json() + b"\n")
    sys.stdout.buffer.flush()


async def classify(
    path: Path,
    images: Path | None,
    banks: list[Path],
    settings: Settings,
    take: Callable[[Outcome], object] = _print_line,
) -> int:
    """Gives each verdict to `take`, in the file's order, and returns the number of bad lines."""
    bad, rules = 0, Rules(settings.rules)
    prepare_local_engine(settings, matching=bool(banks))
    async with (
        open_engine(settings) as engine,
        ImageFetcher(settings) as fetcher,
        open_matcher(settings) as matcher,
    ):
        source = FolderImages(images, settings.image_max_bytes) if images else WebImages(fetcher)
        judge = Judge(engine, source, settings, wait_for_engine=False, matcher=matcher, rules=rules)
        importer = Importer(settings, fetcher, judge.decoder)
        for bank in banks:
            async for entries in importer.entries(
                bank_name(None, bank), read_bank(bank, settings.encoding)
            ):
                await matcher.add(entries)
        matcher.loaded.set()
        with progress_bars(disable=sys.stdout.isatty()) as bars:
            bar = bars.add_task("Classifying", total=None)
            posts = read_posts(path, settings, images)
            async for line, outcome in judge_in_order(judge, posts, settings.max_in_flight):
                if isinstance(outcome, BadPost):
                    warn(f"{path}, line {line}: {outcome}")
                    bad += 1
                else:
                    take(outcome)
                bars.advance(bar)
    return bad
