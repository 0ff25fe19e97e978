"""What a post matched, and adding a post to a bank."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from feedsift.cache.listing import group_members
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError, UnusableImage
from feedsift.matching.encoding import is_searchable_claim
from feedsift.matching.importing import bank_name
from feedsift.matching.matcher import KEPT_PIXELS
from feedsift.records.bank_entry import Entry, entry_key
from feedsift.records.match import Match
from feedsift.records.verdict import Verdict

from .access import Moderator, Reader
from .backend import Services

router = APIRouter()
_WORDINGS_SHOWN = 8


class Known(Match):
    claim: str | None = None
    title: str | None = None
    has_picture: bool = False


class Evidence(BaseModel):
    matches: list[Known]
    # The different titles in the post's group, all of which a decision on it settles.
    wordings: list[str]


class Addition(BaseModel):
    bank: str = "moderators"
    rating: str = Field("false", max_length=1024)
    url: str | None = Field(None, max_length=4096)


def known_entries(verdict: Verdict, services: Services) -> list[Known]:
    known = []
    for match in verdict.matches:
        entry = services.matcher.banks.get(entry_key(match.bank, match.entry))
        details = entry.model_dump(include={"claim", "title"}) if entry else {}
        known.append(Known(**dict(match), **details, has_picture=bool(entry and entry.picture)))
    return known


@router.get("/evidence/{post:path}")
async def evidence(post: str, services: Services, _: Reader) -> Evidence:
    verdict, members = await services.known(post), []
    if verdict.group:
        query = group_members(services.store.keys, verdict.group)
        members = await in_background(services.store.run, query)
    titles = dict.fromkeys(member.post.title for member in members)
    return Evidence(matches=known_entries(verdict, services), wordings=[*titles][:_WORDINGS_SHOWN])


@router.get("/known-picture", responses={200: {"content": {"image/jpeg": {}}}})
async def known_picture(
    bank: str, entry: Annotated[str, Query(max_length=256)], services: Services, _: Reader
) -> Response:
    found = services.matcher.banks.get(entry_key(bank, entry))
    if not found or not found.picture:
        raise HTTPException(404, "that entry has no picture")
    return Response(found.picture, media_type="image/jpeg")


@router.put("/banked/{post:path}")
async def add_to_bank(post: str, addition: Addition, services: Services, _: Moderator) -> Known:
    """Adds the post's picture if it has one, and otherwise its words as a claim."""
    verdict, picture = await services.known(post), None
    if images := verdict.post.images:
        with suppress(UnusableImage):
            picture = await services.thumbnail(images[verdict.image_index or 0], KEPT_PIXELS)
        if picture is None:
            raise FeedsiftError("the post's picture cannot be fetched, so nothing was added")
    words = verdict.post.title or verdict.post.body
    entry = Entry(
        bank=bank_name(addition.bank),
        id=verdict.id,
        is_a_post=True,
        claim=None if picture else words,
        title=words if picture else None,
        picture=picture,
        rating=addition.rating,
        url=addition.url,
    )
    if not picture and not is_searchable_claim(entry):
        raise FeedsiftError("the post has too few words to be a claim")
    await in_background(services.writer.put_entry, *await services.matcher.with_vectors([entry]))
    kind = "image" if picture else "claim"
    return Known(bank=entry.bank, entry=entry.id, kind=kind, score=1, rating=entry.rating)
