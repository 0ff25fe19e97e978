"""Reading verdicts, and sending in a post."""

import asyncio
import time
from typing import TYPE_CHECKING, Annotated, Any, cast, get_type_hints

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, create_model

from feedsift.cache.filters import Filters, Selection
from feedsift.cache.listing import MAX_PAGE, Page, QueueSize, count_queue
from feedsift.records.json_object import load_json
from feedsift.records.mapping import FieldMapping
from feedsift.records.post import Post
from feedsift.records.verdict import Revision, Verdict

from .access import Moderator, Reader
from .backend import Services

router = APIRouter()
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the verdict")]
_UNKNOWN: dict[int | str, Any] = {404: {"description": "Unknown, which does not mean clean"}}


if TYPE_CHECKING:
    FilterQuery = BaseModel
else:
    # The client's own filters, as query parameters.
    FilterQuery = create_model(
        "FilterQuery",
        __config__=ConfigDict(extra="forbid"),
        **{name: (hint, None) for name, hint in get_type_hints(Filters).items()},
    )


class PageQuery(FilterQuery):
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    after: str | None = Field(None, description="The `next` of the page before")


class FollowQuery(FilterQuery):
    retractions: bool = Field(False, description="Also posts that no longer fit the filters")


class QueueQuery(PageQuery):
    grouped: bool = Field(False, description="One post for each group of copies")


class Accepted(BaseModel):
    id: str
    revision: Revision
    verdict: Verdict | None = None


@router.get("/verdicts")
async def list_verdicts(
    query: Annotated[PageQuery, Query()], services: Services, _: Reader
) -> Page:
    """The newest first."""
    return await services.client.list(**dict(query))


@router.get("/queue")
async def queue(query: Annotated[QueueQuery, Query()], services: Services, _: Reader) -> Page:
    """What waits for a moderator: matches, and then the highest risk."""
    return await services.client.queue(**dict(query))


@router.get("/queue-size")
def queue_size(query: Annotated[FilterQuery, Query()], services: Services, _: Reader) -> QueueSize:
    """With any filter but `subreddit`, counting stops at 1,000."""
    wanted = Selection(cast(Filters, query.model_dump(exclude_none=True)))
    return services.store.run(count_queue(services.store.keys, wanted))


@router.get("/verdicts/{post:path}", responses=_UNKNOWN)
async def get_verdict(post: str, services: Services, _: Reader, wait: Wait = 0) -> Verdict:
    return await services.client.wait(post, wait) or await services.known(post)


@router.post("/lookup")
async def lookup(
    ids: Annotated[list[str], Body(embed=True, max_length=MAX_PAGE)], services: Services, _: Reader
) -> list[Verdict | None]:
    """In the order of `ids`. Null means unknown."""
    return await services.client.get_many(ids)


@router.get("/follow", responses={200: {"content": {"application/x-ndjson": {}}}})
async def follow(query: Annotated[FollowQuery, Query()], services: Services, _: Reader) -> Response:
    """New verdicts as JSON Lines, for as long as the connection stays open."""
    verdicts = await services.client.follow(**dict(query))
    lines = (verdict.to_json() + b"\n" async for verdict in verdicts)
    return StreamingResponse(lines, media_type="application/x-ndjson")


@router.post("/posts", responses={202: {"model": Accepted, "description": "Not judged yet"}})
async def submit(
    fields: Annotated[dict[str, Any], Body(examples=[{"id": "abc", "title": "A title"}])],
    request: Request,
    response: Response,
    services: Services,
    _: Moderator,
    wait: Wait = 0,
) -> Accepted:
    """Puts a post on the posts topic. `{"id": …, "deleted": true}` deletes one."""
    # `fields` only describes the body. It is read under the same rules as any record.
    post = FieldMapping().parse(load_json(await request.body()))
    revision = await asyncio.to_thread(services.submit, post)
    deadline = time.monotonic() + wait
    while isinstance(post, Post) and (left := deadline - time.monotonic()) > 0:
        verdict = await services.client.wait(post.id, left)
        # The verdict on an earlier version of the post is not the answer.
        if verdict and verdict.revision >= revision:
            return Accepted(id=post.id, revision=revision, verdict=verdict)
        await asyncio.sleep(0.025)
    response.status_code = 202
    return Accepted(id=post.id, revision=revision)
