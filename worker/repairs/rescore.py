"""`feedsift rescore`: sends cached posts through again, where a better verdict may be had."""

import re
from collections import Counter
from contextlib import closing
from datetime import datetime

import orjson

from feedsift.cache.store import VerdictStore
from feedsift.common.terminal import say
from feedsift.images.sources import NEW_POST_SECONDS
from feedsift.inference.engines import open_engine
from feedsift.records.post import OWN_FORMAT
from feedsift.records.verdict import Verdict, parse_verdict
from feedsift.settings import Settings
from feedsift.worker.records import Record

from .resending import open_resender


async def current_model(settings: Settings) -> str:
    async with open_engine(settings) as engine:
        return (await engine.card()).full_name


def rescore(
    settings: Settings, model: str | None, since: datetime | None, *, dry_run: bool
) -> None:
    """Resends the posts whose image may be there by now, or that `model` did not judge.

    With `since`, it also resends every post that came after that time.
    """
    reasons = Counter[str]()
    with closing(VerdictStore(settings)) as store, open_resender(settings) as resend:
        for page in store.scan():
            batch = []
            for verdict in map(parse_verdict, page):
                if verdict and (reason := _reason(verdict, model, since)):
                    reasons[reason] += 1
                    post = orjson.dumps(
                        {OWN_FORMAT: 1, "id": verdict.id, **verdict.post.model_dump()}
                    )
                    place = settings.posts_topic, -1, verdict.revision.offset, verdict.revision
                    batch.append(Record(*place, verdict.id.encode(), post))
            if batch and not dry_run:
                resend(batch)
    say(f"{'Would send' if dry_run else 'Sent'} {reasons.total():,} posts through again.")
    for reason, count in reasons.most_common():
        say(f"{count:>9,} {reason}")


def _reason(verdict: Verdict, model: str | None, since: datetime | None) -> str | None:
    if "unavailable" in verdict.image_statuses:
        return "whose image was unavailable"
    # A CDN may not have had a new post's file yet. After a later try, `gone` is final.
    age_seconds = verdict.decided_at.timestamp() - verdict.revision.timestamp_ms / 1000
    if "gone" in verdict.image_statuses and age_seconds < NEW_POST_SECONDS:
        return "whose image was not found while the post was new"
    if model and _weights(verdict.model) != _weights(model):
        return f"judged by {verdict.model}"
    if since and verdict.revision.timestamp_ms >= 1000 * since.timestamp():
        return "that may match other entries now"
    return None


def _weights(model: str) -> str:
    """The name and digest without the version, which a rollback changes though no score does."""
    return re.sub(r"-v\d+(?=-\w+$)", "", model)
