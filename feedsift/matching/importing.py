"""Turns the items of a bank's source into entries, with their pictures."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import ValidationError

from feedsift.common.terminal import warn
from feedsift.errors import BadPost, FeedsiftError, UnusableImage
from feedsift.images.decoder import Decoder
from feedsift.images.fetcher import ImageFetcher
from feedsift.reading.banks import Item
from feedsift.records.bank_entry import BANK_NAME, Entry
from feedsift.records.match import DECISIONS
from feedsift.settings import Settings, describe_invalid

from .encoding import is_searchable_claim
from .matcher import KEPT_PIXELS

_AT_ONCE = 256
_PICTURES_AT_ONCE = 16


def bank_name(given: str | None, source: Path | None = None) -> str:
    """By default, that of the file or folder."""
    stem = source.resolve().name.partition(".")[0] if source else ""
    own = re.sub(r"[^a-z0-9_]+", "-", stem.lower()).strip("-_")[:64]
    name = given or (own if own not in ("", DECISIONS) else "bank")
    if not re.fullmatch(BANK_NAME, name) or name == DECISIONS:
        raise FeedsiftError(
            f"a bank's name is of lower-case letters, digits and `-_.`, and not `{DECISIONS}`"
        )
    return name


class Importer:
    """`skipped` counts the items that were named on standard error, and left out."""

    def __init__(self, settings: Settings, fetcher: ImageFetcher, decoder: Decoder) -> None:
        self.skipped = 0
        self._max_bytes, self._fetcher, self._decoder = settings.image_max_bytes, fetcher, decoder
        self._turns = asyncio.Semaphore(_PICTURES_AT_ONCE)

    async def entries(self, bank: str, items: Iterable[Item]) -> AsyncIterator[list[Entry]]:
        """Gives them a few at a time, without vectors."""
        for some in batched(items, _AT_ONCE):
            results = await asyncio.gather(*(self._entry_or_none(bank, item) for item in some))
            yield [entry for entry in results if entry]

    async def _entry_or_none(self, bank: str, item: Item) -> Entry | None:
        try:
            return await self._entry(bank, item)
        except BadPost as error:
            reason = str(error)
        except ValidationError as error:
            reason = describe_invalid(error)
        except UnusableImage as error:
            reason = f"its image is {error.problem.replace('_', ' ')}"
        except (OSError, ValueError):
            reason = "its image file cannot be read"
        warn(f"{item.place}: {reason}")
        self.skipped += 1
        return None

    async def _entry(self, bank: str, item: Item) -> Entry:
        if isinstance(item.fields, BadPost):
            raise item.fields
        fields = {
            name: value if isinstance(value, list | dict) else str(value).strip()
            for name, value in item.fields.items()
            if value not in (None, "")
        }
        image = fields.pop("image", None)
        picture = await self._picture(str(image), item.folder) if image else None
        entry = Entry.model_validate(fields | {"bank": bank, "picture": picture})
        if not picture and not is_searchable_claim(entry):
            raise BadPost("an entry needs an `image`, or a `claim` of three words or more")
        return entry

    async def _picture(self, image: str, folder: Path) -> bytes:
        async with self._turns:
            with ExitStack() as in_use:
                if urlsplit(image).scheme in ("http", "https"):
                    data = await self._fetcher.fetch_holding_memory(image, in_use)
                else:
                    data = await asyncio.to_thread(self._read, folder / image)
                return await self._decoder.thumbnail(data, KEPT_PIXELS)

    def _read(self, path: Path) -> bytes:
        if not path.is_file():
            raise FileNotFoundError
        if path.stat().st_size > self._max_bytes:
            raise UnusableImage("too_large")
        return path.read_bytes()
