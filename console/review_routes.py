"""What the review page needs beyond verdicts."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Base64Bytes, BaseModel

from feedsift.cache.activity import PERIOD_SECONDS, label_counts
from feedsift.cache.listing import queue_length
from feedsift.errors import UnusableImage
from feedsift.records.post import Post, parse_post
from feedsift.records.verdict import ReviewKind, Revision, Verdict

from .access import Moderator, Reader, User
from .backend import Services
from .reasons import Reasons, reasons_for

router = APIRouter()


class Overview(BaseModel):
    user: User
    posts_per_second: float
    # None while Kafka does not answer.
    lag: int | None
    queued: int
    # Verdicts by label for each ten seconds of the last half hour, keyed by their start.
    labels: dict[int, dict[str, int]]


class Choice(BaseModel):
    decision: ReviewKind
    label: str | None = None
    # The revision that the moderator saw. If it has changed since, nothing is decided.
    revision: Revision | None = None


class Trial(BaseModel):
    title: str = ""
    body: str | None = None
    image_url: str | None = None
    image_base64: Base64Bytes | None = None


@router.get("/overview")
def overview(services: Services, user: Reader) -> Overview:
    labels = services.store.run(label_counts(services.store.keys))
    recent = [*labels][-2:]
    seconds = max(time.time() - recent[0], PERIOD_SECONDS)
    rate = sum(sum(labels[start].values()) for start in recent) / seconds
    queued = services.store.run(queue_length(services.store.keys))
    return Overview(
        user=user, posts_per_second=rate, lag=services.lag, queued=queued, labels=labels
    )


@router.put("/reviews/{post:path}")
async def review(post: str, choice: Choice, services: Services, user: Moderator) -> Verdict:
    """Overrules the model, for this post and its copies."""
    verdict = await services.known(post)
    if choice.revision not in (None, verdict.revision):
        raise HTTPException(409, "the post has changed since you saw it")
    decide = services.reviews.decide
    if decided := await asyncio.to_thread(
        decide, verdict, choice.decision, choice.label, user.name
    ):
        await services.copies.settle(decided)
    return await services.known(post)


@router.delete("/reviews/{post:path}")
async def undo(post: str, services: Services, user: Moderator) -> Verdict:
    """Gives the post and its copies back to the model."""
    verdict = await services.known(post)
    await asyncio.to_thread(services.reviews.decide, verdict, "undo", None, user.name)
    await services.copies.unsettle(verdict.id)
    return await services.known(post)


@router.get("/reasons/{post:path}")
async def reasons(post: str, services: Services, _: Reader) -> Reasons:
    return await reasons_for(await services.known(post), services.judge)


@router.get("/images/{post:path}", responses={200: {"content": {"image/jpeg": {}}}})
async def image(
    post: str, services: Services, _: Reader, index: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """Fetched by the console and encoded anew, so that no host sees a moderator's browser."""
    judged, problem = (await services.known(post)).post, "none"
    fallback = judged.image_fallback if index == 0 else None
    for url in filter(None, [*judged.images[index : index + 1], fallback]):
        try:
            return Response(await services.thumbnail(url), media_type="image/jpeg")
        except UnusableImage as error:
            problem = error.problem
    raise HTTPException(404, problem)


@router.post("/try")
async def try_out(trial: Trial, services: Services, _: Moderator) -> Verdict:
    """Judges a title and an image, and stores nothing."""
    fields = trial.model_dump(exclude={"image_base64"})
    post = parse_post({"id": "trial", **fields}, lambda _: trial.image_base64)
    assert isinstance(post, Post)
    return await services.try_out(post, trial.image_base64)
