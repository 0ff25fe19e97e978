"""Why a post was queued: the model is asked again, without each word and without the image."""

import asyncio
import math

from pydantic import BaseModel

from feedsift.judging.judge import Judge
from feedsift.records.post import Post
from feedsift.records.verdict import Revision, Verdict

_MAX_WORDS = 64


class Word(BaseModel):
    text: str
    # How much lower the title's risk is without this word, in log-odds.
    weight: float


class Reasons(BaseModel):
    words: list[Word]
    title_risk: float
    # How much the image raised the risk, if it was used and the model is still the same.
    image_effect: float | None


async def reasons_for(verdict: Verdict, titles_only: Judge) -> Reasons:
    words = verdict.post.title.split()
    without = [" ".join(words[:n] + words[n + 1 :]) for n in range(min(len(words), _MAX_WORDS))]
    whole, *others = await asyncio.gather(
        *(
            titles_only.judge(
                Post(verdict.id, title, body=None if words else verdict.post.body), Revision(0, 0)
            )
            for title in [verdict.post.title, *without]
        )
    )
    weights = [_log_odds(whole.risk) - _log_odds(other.risk) for other in others] + [0] * (
        len(words) - len(others)
    )
    comparable = verdict.image_index is not None and whole.model == verdict.model
    return Reasons(
        words=[Word(text=text, weight=weight) for text, weight in zip(words, weights, strict=True)],
        title_risk=whole.risk,
        image_effect=verdict.risk - whole.risk if comparable else None,
    )


def _log_odds(risk: float) -> float:
    return math.log((risk + 1e-6) / (1 - risk + 1e-6))
