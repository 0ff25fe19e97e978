"""Holds the banks, and finds all that a post repeats."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import batched
from typing import Literal

from feedsift.common.observing import Observer, timed
from feedsift.errors import FeedsiftError, InferenceFailed, Unavailable
from feedsift.inference.card import MatcherCard
from feedsift.inference.engine import Engine
from feedsift.inference.engines import open_engine
from feedsift.inference.matcher import MatcherNetworks
from feedsift.records.bank_entry import Entry
from feedsift.records.match import DECISIONS, Match
from feedsift.records.post import Post
from feedsift.settings import Settings

from .banks import Banks
from .claims import find_claims
from .copies import candidates_for, first_copy
from .encoding import encoded, needs_encoding
from .threads import off_the_loop

# The shorter side of a picture as matching gets it. Less would lose the text of a screenshot.
VIEW_PIXELS = 640
# And as a bank keeps it.
KEPT_PIXELS = 320
_MOST_MATCHES = 5
_ENCODED_AT_ONCE = 256
# Each takes a few megabytes while it is looked at.
_PICTURES_AT_ONCE = 8


class Matcher:
    """Its methods raise `Unavailable` while its networks do not answer.

    It loads neither those nor OpenCV until a bank needs them. Decided posts need no network.
    """

    def __init__(self, settings: Settings, exits: AsyncExitStack) -> None:
        self.banks = Banks()
        # Clear while it lacks entries that it should have. No post may be judged then.
        self.loaded = asyncio.Event()
        self._settings = settings.model_copy(update={"model": settings.matcher})
        self._exits = exits
        self._turns = asyncio.Semaphore(_PICTURES_AT_ONCE)
        self._engine: Engine | None = None
        self._networks: MatcherNetworks | None = None

    async def networks(self) -> MatcherNetworks:
        if self._networks is None:
            self._networks = await self._newest_networks()
        return self._networks

    async def with_vectors(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries in their order, with the current encoders' vectors."""
        result = list(entries)
        if searched := [n for n, entry in enumerate(result) if entry.bank != DECISIONS]:
            networks = await self.networks()
            stale = [n for n in searched if needs_encoding(result[n], networks)]
            for some in batched(stale, _ENCODED_AT_ONCE):
                fresh = await asyncio.gather(*(encoded(result[n], networks) for n in some))
                for number, entry in zip(some, fresh, strict=True):
                    result[number] = entry
        return result

    async def add(self, entries: Iterable[Entry]) -> None:
        for some in batched(entries, _ENCODED_AT_ONCE):
            for entry in await self.with_vectors(some):
                self.banks.put(entry)

    async def has_new_encoders(self) -> bool:
        """Looks for a new version of the networks. If this is true, call `reset`."""
        if self._networks is None:
            return False
        newest = await self._newest_networks()
        if newest.card.encoders != self._networks.card.encoders:
            return True
        self._networks = newest
        return False

    def reset(self) -> None:
        self.banks, self._networks = Banks(), None

    def wants_pictures(self, post: Post) -> bool:
        if self.banks.pictures or self.banks.claims:
            return True
        candidates = candidates_for(post, post.id, self.banks)
        return bool(candidates) and candidates[0][0].image_urls != post.images

    async def find(
        self, post: Post, jpegs: Sequence[bytes | None], observer: Observer | None = None
    ) -> tuple[Match, ...]:
        """The best first. `jpegs` are the post's pictures, where those could be had."""
        if not self.loaded.is_set():
            raise Unavailable("the banks are being loaded")
        return await timed(observer, "match", self._find(post, jpegs)) if self.banks else ()

    async def _find(self, post: Post, jpegs: Sequence[bytes | None]) -> tuple[Match, ...]:
        banks, matches = self.banks, []
        if candidates := candidates_for(post, post.id, banks):
            copy = await first_copy(post, candidates, next(iter(jpegs), None))
            matches += [copy] if copy else []
        if banks.pictures or banks.claims:
            networks, texts = await self.networks(), [post.title, post.body or ""]
            pictures = []
            for jpeg in filter(None, jpegs):
                async with self._turns:
                    known, read = await _look_at(jpeg, banks, networks)
                pictures += known
                texts += read
            claims = await find_claims(texts, banks, networks) if banks.claims else []
            matches += _best("image", pictures) + _best("claim", claims)
        return tuple(matches[:_MOST_MATCHES])

    async def _newest_networks(self) -> MatcherNetworks:
        if self._settings.matcher is None:
            raise FeedsiftError("a bank needs a matcher, and the setting `matcher` is `none`")
        if self._engine is None:
            self._engine = await self._exits.enter_async_context(open_engine(self._settings))
        card = (await self._engine.card()).of_kind(MatcherCard)
        if self._networks and self._networks.card.full_name == card.full_name:
            return self._networks
        return MatcherNetworks(self._engine, card, self._settings.batch_size)


@asynccontextmanager
async def open_matcher(settings: Settings) -> AsyncIterator[Matcher]:
    async with AsyncExitStack() as exits:
        yield Matcher(settings, exits)


async def _look_at(
    jpeg: bytes, banks: Banks, networks: MatcherNetworks
) -> tuple[list[tuple[Entry, float]], list[str]]:
    """The known pictures that this is, and its text."""
    from .pictures import find_pictures
    from .views import View

    view, texts = View(jpeg), []
    known = await find_pictures(view, banks, networks) if banks.pictures else []
    if banks.claims:
        from .ocr import may_hold_text, read_text

        if await off_the_loop(may_hold_text, view):
            # A page that OCR fails on is still a picture, and its post still has a title.
            with suppress(InferenceFailed):
                texts = await read_text(view, networks)
    return known, texts


def _best(kind: Literal["image", "claim"], found: list[tuple[Entry, float]]) -> list[Match]:
    best = {entry.key: (entry, score) for entry, score in sorted(found, key=lambda pair: pair[1])}
    return [
        Match(bank=e.bank, entry=e.id, kind=kind, score=round(score, 3), rating=e.rating, url=e.url)
        for e, score in sorted(best.values(), key=lambda pair: -pair[1])
    ]
