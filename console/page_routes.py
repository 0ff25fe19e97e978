"""What the review page shows beside verdicts."""

import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Base64Bytes, BaseModel

from feedsift.cache.activity import PERIOD_SECONDS, label_counts
from feedsift.cache.listing import queue_length
from feedsift.cache.presence import count_workers
from feedsift.errors import UnusableImage
from feedsift.records.post import Post, parse_post
from feedsift.records.verdict import Verdict

from .access import Moderator, Reader, User
from .backend import Services
from .bank_routes import Known, known_entries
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
    # What is down, in words.
    problems: list[str]


class Trial(BaseModel):
    title: str = ""
    body: str | None = None
    image_url: str | None = None
    image_base64: Base64Bytes | None = None


class Tried(Verdict):
    reasons: Reasons
    evidence: list[Known]


@router.get("/overview")
def overview(services: Services, user: Reader) -> Overview:
    labels = services.store.run(label_counts(services.store.keys))
    recent = [*labels][-2:]
    seconds = max(time.time() - recent[0], PERIOD_SECONDS)
    no_worker = (
        []
        if count_workers(services.store)
        else ["No worker is running, so new posts are not judged."]
    )
    return Overview(
        user=user,
        posts_per_second=sum(sum(labels[start].values()) for start in recent) / seconds,
        lag=services.lag,
        queued=services.store.run(queue_length(services.store.keys)),
        labels=labels,
        problems=[*no_worker, *sorted(services.problems)],
    )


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
async def try_out(trial: Trial, services: Services, _: Moderator) -> Tried:
    """Judges a text and an image as a worker would, and stores nothing."""
    fields = trial.model_dump(exclude={"image_base64"})
    post = parse_post({"id": "trial", **fields}, lambda _: trial.image_base64)
    assert isinstance(post, Post)
    verdict = await services.try_out(post, trial.image_base64)
    explained = await reasons_for(verdict, services.judge)
    return Tried(**dict(verdict), reasons=explained, evidence=known_entries(verdict, services))
