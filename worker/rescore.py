"""`feedsift rescore`: sends cached posts through again, where a better verdict may be had."""

import re
from collections import Counter
from contextlib import closing

import orjson

from feedsift.broker import Sender
from feedsift.cache.store import VerdictStore
from feedsift.inference.engine import open_engine
from feedsift.settings import Settings
from feedsift.terminal import say
from feedsift.verdicts import Verdict, parse_verdict

from .records import again


async def current_model(settings: Settings) -> str:
    async with open_engine(settings) as engine:
        return (await engine.card()).label


def rescore(settings: Settings, model: str | None, *, dry_run: bool) -> None:
    """Those whose image was unavailable, and those that another model than `model` judged."""
    reasons = Counter[str]()
    with closing(VerdictStore(settings)) as store, closing(Sender(settings)) as sender:
        for page in store.scan():
            batch = []
            for verdict in map(parse_verdict, page):
                if verdict and (reason := _reason(verdict, model)):
                    reasons[reason] += 1
                    post = orjson.dumps({"id": verdict.id, **verdict.post.model_dump()})
                    key = verdict.id.encode()
                    batch.append(again(settings.posts_topic, key, post, verdict.revision))
            if batch and not dry_run:
                sender.send(batch)
    say(f"{'Would send' if dry_run else 'Sent'} {reasons.total():,} posts through again.")
    for reason, count in reasons.most_common():
        say(f"{count:>9,} {reason}")


def _reason(verdict: Verdict, model: str | None) -> str | None:
    if verdict.image == "unavailable":
        return "whose image was unavailable"
    if model and _weights(verdict.model) != _weights(model):
        return f"judged by {verdict.model}"
    return None


def _weights(model: str) -> str:
    """The name and digest without the version, which a rollback changes though no score does."""
    return re.sub(r"-v\d+(?=-\w+$)", "", model)
