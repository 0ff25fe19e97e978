"""Reads of the cache, written once for both the blocking and the asyncio client.

A query is a generator. It yields a step, which is a function of the Redis client, and is sent what
that step's commands returned. Whoever runs the query calls each step, and awaits it if need be.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

from feedsift.records.links import id_from_reference, plain_permalink
from feedsift.records.verdict import Verdict, parse_verdict

from .keys import Keys
from .packing import unpack

type Step = Callable[[Any], Any]
type Query[Result] = Generator[Step, Any, Result]


def in_pipeline(command: str, calls: Iterable[Sequence[object]]) -> Step:
    """A step that runs one command with each of these arguments, in one round trip."""

    def step(client: Any) -> Any:
        pipeline = client.pipeline(transaction=False)
        for arguments in calls:
            getattr(pipeline, command)(*arguments)
        return pipeline.execute()

    return step


def get_values(names: Iterable[Any]) -> Query[list[bytes | None]]:
    keys = [*names]
    if not keys:
        return []
    # In a cluster, one MGET cannot span slots, so its client has a method that splits the call.
    return list((yield lambda client: getattr(client, "mget_nonatomic", client.mget)(keys)))


def get_outcomes(names: Iterable[Any]) -> Query[list[bytes | None]]:
    """The JSON of the verdict or deletion marker at each of these keys."""
    return [stored and unpack(stored) for stored in (yield from get_values(names))]


def get_verdicts(keys: Keys, ids: Iterable[str]) -> Query[list[Verdict | None]]:
    """In the order of `ids`. A post that is unknown or deleted gives None."""
    texts = yield from get_outcomes(map(keys.verdict, ids))
    return list(map(parse_verdict, texts))


def find_verdicts(keys: Keys, references: Iterable[str]) -> Query[list[Verdict | None]]:
    """Like `get_verdicts`, but a post may also be named by its `t3_` name or its permalink."""
    names = list(references)
    ids = list(map(id_from_reference, names))
    links = {index: name for index, name in enumerate(names) if "/" in name}
    stored = yield from get_values(map(keys.permalink, links.values()))
    linked = {index: found.decode() for index, found in zip(links, stored, strict=True) if found}
    verdicts = yield from get_verdicts(keys, [*ids, *linked.values()])
    for index, verdict in zip(linked, verdicts[len(ids) :], strict=True):
        # An edit may have given that post another permalink. A post's own id goes before any link.
        is_current = verdict and plain_permalink(verdict.post.permalink or "") == plain_permalink(
            names[index]
        )
        if is_current and not (verdicts[index] and ids[index] == names[index]):
            verdicts[index] = verdict
    return verdicts[: len(ids)]
