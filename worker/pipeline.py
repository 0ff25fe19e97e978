"""Parses, judges and stores one record. Many records do this at once, independently."""

from collections import Counter

from feedsift.errors import BadPost, InferenceFailed
from feedsift.judging.judge import Judge
from feedsift.kafka.sending import Message
from feedsift.records.post import Deletion, Post
from feedsift.records.verdict import DeletionMarker, Outcome, Revision

from . import metrics
from .dead_letters import DeadLetters
from .records import Record, parse_record
from .shadow import Shadow
from .sinks import Sinks


class Pipeline:
    """`process` returns only when the record's offset may be committed.

    A message that it returns must be sent in the same transaction as that offset.
    """

    def __init__(
        self, judge: Judge, sinks: Sinks, dead_letters: DeadLetters, shadow: Shadow | None
    ) -> None:
        self._shadow = shadow
        self._judge = judge
        self._sinks = sinks
        self._dead_letters = dead_letters
        self._open: Counter[str] = Counter()
        self._newest_written: dict[str, Revision] = {}

    async def process(self, record: Record) -> Message | None:
        try:
            return await self._decide(parse_record(record.key, record.value), record.revision)
        except BadPost as error:
            return await self._dead_letters.write(record, str(error))
        except InferenceFailed as error:
            return await self._dead_letters.write(record, f"the model failed on this post: {error}")

    async def _decide(self, post: Post | Deletion, revision: Revision) -> Message | None:
        self._open[post.id] += 1
        try:
            outcome: Outcome
            if isinstance(post, Deletion):
                outcome = DeletionMarker(id=post.id, revision=revision, deleted=True)
            else:
                outcome = await self._judge.judge(post, revision)
                if self._shadow:
                    self._shadow.compare(post, outcome)
            # Redis would refuse an overtaken revision too, unless it has lost its data since.
            if revision < self._newest_written.get(post.id, revision):
                return None
            self._newest_written[post.id] = revision
            metrics.count(outcome)
            with metrics.STAGE_SECONDS.labels("write").time():
                return await self._sinks.write(outcome)
        finally:
            self._open[post.id] -= 1
            if not self._open[post.id]:
                del self._open[post.id]
                self._newest_written.pop(post.id, None)
