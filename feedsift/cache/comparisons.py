"""How a shadow model's verdicts compare with the live model's, added up over the whole fleet."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from feedsift.records.verdict import Action, Verdict

from .keys import subreddit_key
from .store import VerdictStore

_EXAMPLES_KEPT = 100


class Answer(NamedTuple):
    """What one model made of a post. Allowed posts have no label here, since none is acted on."""

    action: Action
    label: str | None

    @classmethod
    def of(cls, verdict: Verdict) -> "Answer":
        return cls(verdict.action, None if verdict.action == "allow" else verdict.label)


class Example(NamedTuple):
    id: str
    live: Answer
    shadow: Answer


class Comparison(NamedTuple):
    live_model: str
    shadow_model: str
    # Posts for each pair of a live and a shadow answer.
    answers: Counter[tuple[Answer, Answer]]
    # Both by subreddit.
    compared: Counter[str]
    disagreed: Counter[str]
    # The disagreements whose risks are furthest apart come first.
    examples: list[Example]


def record_comparisons(store: VerdictStore, pairs: Sequence[tuple[Verdict, Verdict]]) -> None:
    """Takes pairs of a live and a shadow verdict. It stores counts and ids, and no post's text."""
    counts: dict[str, Counter[bytes]] = {}
    examples: dict[str, dict[bytes, float]] = {}
    for live, shadow in pairs:
        models, answers = f"{live.model} {shadow.model}", [[*Answer.of(v)] for v in (live, shadow)]
        subreddit = subreddit_key(live.post.subreddit or "")
        fields: list[object] = [["answers", *answers], ["compared", subreddit]]
        if answers[0] != answers[1]:
            fields.append(["disagreed", subreddit])
            example = orjson.dumps([live.id, *answers])
            examples.setdefault(models, {})[example] = abs(live.risk - shadow.risk)
        counts.setdefault(models, Counter()).update(map(orjson.dumps, fields))
    keys, ttl, now = store.keys, store.settings.ttl_seconds, time.time()
    with store.connected() as client:
        pipeline = client.pipeline(transaction=False)
        for models, counted in counts.items():
            for field, count in counted.items():
                pipeline.hincrby(keys.shadow_counts(models), field, count)
            if models in examples:
                pipeline.zadd(keys.shadow_examples(models), examples[models])
                pipeline.zremrangebyrank(keys.shadow_examples(models), 0, -_EXAMPLES_KEPT - 1)
            pipeline.zadd(keys.shadows, {models: now})
            for key in (keys.shadow_counts(models), keys.shadow_examples(models), keys.shadows):
                pipeline.expire(key, ttl)
        pipeline.zremrangebyscore(keys.shadows, 0, now - ttl)
        pipeline.execute()


def compared_models(store: VerdictStore) -> list[tuple[str, str]]:
    """Each pair of a live and a shadow model, the one that was compared last first."""
    with store.connected() as client:
        pairs = [pair.decode().split() for pair in client.zrevrange(store.keys.shadows, 0, -1)]
    return [(live, shadow) for live, shadow in pairs]


def read_comparison(store: VerdictStore, live_model: str, shadow_model: str) -> Comparison:
    models = f"{live_model} {shadow_model}"
    with store.connected() as client:
        counts = client.hgetall(store.keys.shadow_counts(models))
        examples = client.zrevrange(store.keys.shadow_examples(models), 0, -1)
    found = Comparison(live_model, shadow_model, Counter(), Counter(), Counter(), [])
    for field, count in counts.items():
        match orjson.loads(field):
            case ["answers", live, shadow]:
                found.answers[Answer(*live), Answer(*shadow)] = int(count)
            case ["compared", subreddit]:
                found.compared[subreddit] = int(count)
            case ["disagreed", subreddit]:
                found.disagreed[subreddit] = int(count)
    for post_id, live, shadow in map(orjson.loads, examples):
        found.examples.append(Example(post_id, Answer(*live), Answer(*shadow)))
    return found
