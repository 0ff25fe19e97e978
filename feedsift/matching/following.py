"""Keeps a matcher in step with the banks topic."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from pydantic import ValidationError

from feedsift.common.logs import log
from feedsift.common.retrying import in_background, until_available
from feedsift.errors import Unavailable
from feedsift.kafka.banks import BankReader, Changes
from feedsift.records.bank_entry import Entry
from feedsift.settings import Settings

from .matcher import Matcher, open_matcher

_POLL_SECONDS = 1
# In units of `connect_seconds`. One read makes several calls, each of which may take one.
_HUNG_AFTER = 8
_LOOK_FOR_NEW_VERSION_SECONDS = 5


@asynccontextmanager
async def open_following_matcher(settings: Settings) -> AsyncIterator[Matcher]:
    """If following fails, the block is ended with that error."""
    async with open_matcher(settings) as matcher, asyncio.TaskGroup() as tasks:
        following = tasks.create_task(_follow(settings, matcher))
        try:
            yield matcher
        finally:
            following.cancel()


async def _follow(settings: Settings, matcher: Matcher) -> None:
    """Runs until it is cancelled, and waits out any outage.

    `matcher.loaded` is clear while it reads the topic from its start, or waits for the networks.
    """
    reader, checked_at = BankReader(settings), 0.0
    while True:
        read = partial(_read, reader, _HUNG_AFTER * settings.connect_seconds)
        try:
            changes = await until_available(read)
        except TimeoutError:
            log.error("a call to Kafka never returned; reading the banks again")
            reader = BankReader(settings)
            continue
        if changes.is_start:
            matcher.loaded.clear()
            matcher.reset()
        await until_available(partial(_apply, changes, matcher))
        if not changes.is_caught_up:
            continue
        matcher.loaded.set()
        if not changes.records:
            await asyncio.sleep(_POLL_SECONDS)
        if time.monotonic() - checked_at > _LOOK_FOR_NEW_VERSION_SECONDS:
            checked_at = time.monotonic()
            with suppress(Unavailable):
                if await matcher.has_new_encoders():
                    matcher.loaded.clear()
                    await in_background(reader.close)


async def _read(reader: BankReader, seconds: float) -> Changes:
    return await asyncio.wait_for(in_background(reader.read), seconds)


async def _apply(changes: Changes, matcher: Matcher) -> None:
    entries = []
    for key, value in dict(changes.records).items():
        if value is None:
            matcher.banks.remove(key)
            continue
        try:
            entries.append(Entry.model_validate_json(value))
        except ValidationError:
            log.warning("a record of the banks topic is not an entry", key=repr(key[:100]))
    try:
        await matcher.add(entries)
    except Unavailable:
        # A post that is judged without these entries would never be looked at again.
        matcher.loaded.clear()
        with suppress(Unavailable):
            await matcher.has_new_encoders()
        raise
