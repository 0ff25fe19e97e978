"""Deciding on posts, and keeping moderators out of each other's way."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from feedsift.cache.decisions import read_decision
from feedsift.cache.listing import MAX_PAGE
from feedsift.cache.presence import claim_first_free, holders_of
from feedsift.common.retrying import in_background
from feedsift.records.decision import Decision, Step
from feedsift.records.links import id_from_reference
from feedsift.records.verdict import ReviewKind, Revision, Verdict

from .access import Moderator, Reader
from .backend import Services
from .reviews import decide

router = APIRouter()
_KAFKA_SECONDS = 2
_ANSWERS: dict[int | str, Any] = {
    202: {"model": Verdict, "description": "Stored, and sent on to Kafka once that answers"},
    409: {"description": "Nothing was stored, because the post is not as you saw it"},
}


class Choice(BaseModel):
    decision: ReviewKind
    label: str | None = None
    note: str | None = Field(None, max_length=1000)
    revision: Revision | None = Field(None, description="The one that you saw")
    sequence: int | None = Field(
        None, description="The one that you saw; needed to overrule a colleague"
    )
    request_id: str | None = Field(None, max_length=64, description="Makes it safe to send twice")


class Claim(BaseModel):
    """A post is named here by its `group`, or else by its id."""

    tab: str = Field(max_length=64, description="Tells one moderator's windows apart")
    wanted: list[str] = Field(
        [], max_length=MAX_PAGE, description="The first that is free is claimed"
    )
    left: str | None = None
    shown: list[str] = Field([], max_length=MAX_PAGE)


class Claimed(BaseModel):
    claimed: str | None
    # Who else has which of the shown posts open.
    holders: dict[str, str]


@router.put("/reviews/{post:path}", responses=_ANSWERS)
async def review(
    post: str, choice: Choice, response: Response, services: Services, user: Moderator
) -> Verdict:
    """Overrules the model, for this post and its copies."""
    fields = choice.model_dump(include={"decision", "note", "request_id"})
    step = Step(**fields, label=choice.label or "", by=user.name, at=datetime.now(UTC))
    return await _take(post, step, choice.revision, choice.sequence, response, services)


@router.delete("/reviews/{post:path}", responses=_ANSWERS)
async def undo(
    post: str,
    response: Response,
    services: Services,
    user: Moderator,
    request_id: Annotated[str | None, Query(max_length=64)] = None,
) -> Verdict:
    """Takes back your own decision. One that it had replaced holds again."""
    step = Step(
        decision="undo", label="", by=user.name, at=datetime.now(UTC), request_id=request_id
    )
    return await _take(post, step, None, None, response, services)


@router.get("/history/{post:path}")
async def history(post: str, services: Services, _: Reader) -> tuple[Step, ...]:
    """Who decided what and when, the oldest first. It outlasts a removal, but not an erasure."""
    verdict = await services.client.get(post)
    post_id = verdict.id if verdict else id_from_reference(post)
    stored = await in_background(read_decision, services.store, post_id)
    return Decision.parse(stored).steps if stored else ()


@router.post("/claims")
def claim(asked: Claim, services: Services, user: Moderator) -> Claimed:
    """A claim lasts ten seconds, unless it is made again."""
    me = f"{user.name}\n{asked.tab}"
    claimed = claim_first_free(services.store, me, asked.wanted, asked.left)
    holders = holders_of(services.store, asked.shown).items()
    return Claimed(
        claimed=claimed, holders={p: who.partition("\n")[0] for p, who in holders if who != me}
    )


async def _take(
    post: str,
    step: Step,
    revision: Revision | None,
    sequence: int | None,
    response: Response,
    services: Services,
) -> Verdict:
    post_id = (await services.known(post)).id
    await in_background(decide, services.store, post_id, step, revision, sequence)
    verdict = await services.known(post_id)
    if not await services.outbox.flush(_KAFKA_SECONDS):
        response.status_code = 202
        return verdict
    return await services.client.get(post_id) or verdict
