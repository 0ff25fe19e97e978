"""The way of one record: parse, judge, write. Many go at once, each at its own pace."""

from collections import Counter

from feedsift.errors import BadPost, InferenceFailed
from feedsift.judge import Judge
from feedsift.posts import Deletion, Post, load_json, parse_id, parse_post
from feedsift.verdicts import Deleted, Revision, Verdict

from .dead_letters import DeadLetters
from .in_flight import Record
from .sinks import Sinks


class Pipeline:
    """`process` returns only when the record's offset may be committed."""

    def __init__(self, judge: Judge, sinks: Sinks, dead_letters: DeadLetters) -> None:
        self._judge = judge
        self._sinks = sinks
        self._dead_letters = dead_letters
        self._open: Counter[str] = Counter()
        self._newest_written: dict[str, Revision] = {}

    async def process(self, record: Record) -> None:
        try:
            await self._decide(parse_record(record.key, record.value), record.revision)
        except BadPost as error:
            await self._dead_letters.write(record, str(error))
        except InferenceFailed as error:
            await self._dead_letters.write(record, f"the model failed on this post: {error}")

    async def _decide(self, post: Post | Deletion, revision: Revision) -> None:
        self._open[post.id] += 1
        try:
            outcome: Verdict | Deleted
            if isinstance(post, Deletion):
                outcome = Deleted(id=post.id, revision=revision, deleted=True)
            else:
                outcome = await self._judge.judge(post, revision)
            # Redis would refuse an overtaken revision too, unless it has lost its data since.
            if revision >= self._newest_written.get(post.id, revision):
                self._newest_written[post.id] = revision
                await self._sinks.write(outcome)
        finally:
            self._open[post.id] -= 1
            if not self._open[post.id]:
                del self._open[post.id]
                self._newest_written.pop(post.id, None)


def parse_record(key: bytes | None, value: bytes | None) -> Post | Deletion:
    if value is not None:
        return parse_post(load_json(value))
    try:
        return Deletion(parse_id(key and key.decode()))
    except (BadPost, UnicodeDecodeError):
        raise BadPost("a deletion needs the post's id as its key") from None
