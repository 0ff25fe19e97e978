"""Gives a bank's entry its vectors."""

from feedsift.inference.matcher import MatcherNetworks
from feedsift.records.bank_entry import Entry

from .threads import off_the_loop
from .vectors import packed

# Feeds have claims such as "The", which would match anything.
_LEAST_CLAIM_WORDS = 3


def needs_encoding(entry: Entry, networks: MatcherNetworks) -> bool:
    return entry.encoders != networks.card.encoders


async def encoded(entry: Entry, networks: MatcherNetworks) -> Entry:
    vectors: dict[str, bytes | None] = {"claim_vector": None, "picture_vector": None}
    if is_searchable_claim(entry):
        vectors["claim_vector"] = packed(await networks.of_ids(networks.tokenize(entry.text)))
    if entry.picture:
        from .views import View

        pixels = await off_the_loop(View(entry.picture).square, networks.card.picture_size)
        vectors["picture_vector"] = packed(await networks.of_pixels("picture", pixels))
    return entry.model_copy(update={"encoders": networks.card.encoders, **vectors})


def is_searchable_claim(entry: Entry) -> bool:
    """A picture's `title` alone is only its name. Some scripts put no spaces between words."""
    is_long = len(entry.text.split()) >= _LEAST_CLAIM_WORDS or not entry.text.isascii()
    return is_long and bool(entry.claim or not entry.picture)
