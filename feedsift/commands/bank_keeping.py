"""`feedsift bank`: writes to the banks topic, and reads it back."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from feedsift.common.retrying import in_background
from feedsift.common.terminal import progress_bars, say
from feedsift.errors import FeedsiftError
from feedsift.images.decoder import Decoder
from feedsift.images.fetcher import ImageFetcher
from feedsift.kafka.history import read_entries
from feedsift.kafka.messages import Message, entry_message
from feedsift.kafka.sending import Sender
from feedsift.matching.importing import Importer
from feedsift.matching.matcher import open_matcher
from feedsift.reading.banks import Item
from feedsift.records.bank_entry import entry_key
from feedsift.settings import Settings
from feedsift.stack.shipped_models import prepare_matcher


def send_items(settings: Settings, bank: str, items: Iterable[Item]) -> bool:
    """Returns False if any was left out. Sending again is harmless."""
    if settings.engine == "local":
        prepare_matcher(settings)
    sent, skipped = asyncio.run(_send(settings, bank, items))
    say(f"Put {sent:,} entries into `{bank}`." + (f" Left out {skipped:,}." if skipped else ""))
    return bool(sent) and not skipped


async def _send(settings: Settings, bank: str, items: Iterable[Item]) -> tuple[int, int]:
    async with open_matcher(settings) as matcher, ImageFetcher(settings) as fetcher:
        importer, sent = Importer(settings, fetcher, Decoder()), 0
        with closing(Sender(settings, settings.banks_topic)) as sender, progress_bars() as bars:
            async for entries in importer.entries(bank, bars.track(items, description="Importing")):
                messages = [entry_message(settings, e) for e in await matcher.with_vectors(entries)]
                sent += len(await in_background(sender.send, messages))
        return sent, importer.skipped


def is_from(item: Item, sites: Sequence[str]) -> bool:
    """An item that cannot be read counts too, so that it is named."""
    if not isinstance(item.fields, dict):
        return True
    try:
        host = urlsplit(str(item.fields.get("url"))).hostname
    except ValueError:
        return False
    return any(f".{host}".endswith(f".{site.lower()}") for site in sites)


def listed(settings: Settings, bank: str | None) -> Iterator[dict[str, Any]]:
    entries = read_entries(settings).values()
    if bank:
        rows = [entry for entry in entries if entry["bank"] == bank]
        if not rows:
            raise FeedsiftError(f"there is no bank `{bank}`")
        yield from rows
        return
    counts: dict[str, Counter[str]] = {}
    for entry in entries:
        kinds = {
            "entries": 1,
            "claims": int(bool(entry["claim"])),
            "pictures": int(entry["has_picture"]),
        }
        counts.setdefault(entry["bank"], Counter()).update(kinds)
    yield from ({"bank": name, **counts[name]} for name in sorted(counts))


def remove_entries(settings: Settings, bank: str, ids: Sequence[str] | None) -> None:
    """With no ids, all of them."""
    known = {entry["id"] for entry in listed(settings, bank)}
    if unknown := set(ids or ()) - known:
        raise FeedsiftError(f"nothing was removed: `{bank}` has no entry `{min(unknown)}`")
    keys = [entry_key(bank, entry_id) for entry_id in ids or known]
    with closing(Sender(settings)) as sender:
        sender.send([Message(settings.banks_topic, key, None) for key in keys])
    say(f"Removed {len(keys):,} entries from `{bank}`.")
