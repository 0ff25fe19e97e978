"""Parses, judges and stores one record. Many records do this at once, independently."""

import time
import traceback
from collections import Counter

from feedsift.common.logs import log
from feedsift.common.observing import timed
from feedsift.common.retrying import in_background, until_available
from feedsift.errors import BadPost, FeedsiftError, InferenceFailed
from feedsift.judging.judge import Judge
from feedsift.kafka.messages import Message
from feedsift.kafka.posts import PostDecoder
from feedsift.kafka.sending import TooLarge
from feedsift.records.post import Deletion, Post
from feedsift.records.verdict import DeletionMarker, Outcome, Revision

from . import metrics
from .crash_guard import CrashGuard
from .dead_letters import DeadLetters
from .records import Record
from .shadow import Shadow
from .sinks import Sinks

_WARN_EVERY_SECONDS = 600


class Pipeline:
    def __init__(
        self,
        posts: PostDecoder,
        judge: Judge,
        sinks: Sinks,
        dead_letters: DeadLetters,
        guard: CrashGuard,
        shadow: Shadow | None,
    ) -> None:
        self._posts = posts
        self._judge = judge
        self._sinks = sinks
        self._dead_letters = dead_letters
        self._guard = guard
        self._shadow = shadow
        self._observer = metrics.JudgeMetrics()
        self._open: Counter[str] = Counter()
        self._newest_written: dict[str, Revision] = {}
        self._warned_of_keys_at = -float("inf")

    async def process(self, record: Record) -> Message | None:
        """Returns only when the record's offset may be committed.

        A message that it returns must be sent in the same transaction as that offset. It raises
        only if the worker itself is broken.
        """
        try:
            if self._posts.may_block(record.key, record.value):
                post = await until_available(lambda: in_background(self._read, record))
            else:
                post = self._read(record)
            message = await self._judge_and_store(post, record.revision)
        except (BadPost, TooLarge) as error:
            reason = str(error)
        except InferenceFailed as error:
            reason = f"the model failed on this post: {error}"
        except FeedsiftError:
            raise
        except Exception as error:
            log.error("unexpected error", traceback="".join(traceback.format_exception(error)))
            await self._guard.note_crash(error)
            metrics.CRASHES.inc()
            reason = f"feedsift failed on this post: {error!r}"
        else:
            self._guard.note_success()
            return message
        return await self._dead_letters.write(record, reason)

    def _read(self, record: Record) -> Post | Deletion:
        post = self._posts.parse(record.key, record.value)
        if not self._posts.is_keyed_by_id(record.key, post):
            metrics.MISKEYED.inc()
            if time.monotonic() - self._warned_of_keys_at > _WARN_EVERY_SECONDS:
                self._warned_of_keys_at = time.monotonic()
                log.warning(
                    "a record's key is not its post's id, so an edit or a deletion can be "
                    "overtaken by the post that it follows. Key each record by its id",
                    partition=record.partition,
                    offset=record.offset,
                )
        return post

    async def _judge_and_store(self, post: Post | Deletion, revision: Revision) -> Message | None:
        if isinstance(post, Deletion) and post.author:
            await self._sinks.delete_author(post.author, revision.timestamp_ms)
            return None
        self._open[post.id] += 1
        try:
            outcome: Outcome
            if isinstance(post, Deletion):
                outcome = DeletionMarker(
                    id=post.id, revision=revision, deleted=True, removed=post.removed
                )
            else:
                outcome = await self._judge.judge(post, revision)
                if self._shadow:
                    self._shadow.compare(post, outcome)
            # Redis would refuse an overtaken revision too, unless it has lost its data since.
            if revision < self._newest_written.get(post.id, revision):
                return None
            self._newest_written[post.id] = revision
            metrics.count(outcome)
            return await timed(self._observer, "write", self._sinks.write(outcome))
        finally:
            self._open[post.id] -= 1
            if not self._open[post.id]:
                del self._open[post.id]
                self._newest_written.pop(post.id, None)
