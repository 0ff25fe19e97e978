"""Lets one decision settle every copy of its post, and its undo unsettle them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any

from feedsift.cache.decisions import read_decision
from feedsift.cache.listing import copies_of, group_members
from feedsift.cache.store import VerdictStore
from feedsift.common.logs import log
from feedsift.common.retrying import in_background
from feedsift.errors import FeedsiftError, UnusableImage
from feedsift.matching.copies import as_copy, first_copy, may_be_copy
from feedsift.matching.matcher import KEPT_PIXELS, VIEW_PIXELS
from feedsift.matching.wording import likeness, wording_of
from feedsift.records.bank_entry import Entry
from feedsift.records.match import DECISIONS
from feedsift.records.verdict import Verdict, with_matches

from .queue_search import QueueSearch
from .writing import Writer

# By then every worker has the change, and has stored what it judged without it.
_WORKERS_KNOW_SECONDS = 6
_MOST_WORDINGS = 50


class Copies:
    """Settles a group at once. What must wait for downloads or workers follows by itself."""

    def __init__(
        self,
        store: VerdictStore,
        writer: Writer,
        thumbnail: Callable[[str, int], Awaitable[bytes]],
    ) -> None:
        self._store, self._writer, self._thumbnail = store, writer, thumbnail
        self._search = QueueSearch(store)
        self._following: dict[str, asyncio.Task[None]] = {}

    async def settle(self, decided: Verdict) -> None:
        """A changed decision changes the copies that the earlier one settled."""
        await self._stop(decided.id)
        if decided.review is None:
            # The post was edited meanwhile, so the decision is not about it.
            return
        members = await in_background(self._members, decided)
        wordings = dict.fromkeys(wording_of(v.post.title, v.post.body) for v in (decided, *members))
        entry = Entry(
            bank=DECISIONS,
            id=decided.id,
            is_a_post=True,
            rating=decided.label,
            wordings=tuple(wordings)[:_MOST_WORDINGS],
            image_urls=decided.post.images,
        )
        await in_background(self._writer.put_entry, entry)
        await self._mark(members, entry)
        self._follow(decided.id, self._settle_the_rest(decided, entry))

    async def unsettle(self, post_id: str) -> None:
        await self._stop(post_id)
        await in_background(self._writer.remove_entry, DECISIONS, post_id)
        await self._unmark(post_id)
        self._follow(post_id, self._unmark(post_id, after_seconds=_WORKERS_KNOW_SECONDS))

    async def _settle_the_rest(self, decided: Verdict, entry: Entry) -> None:
        if picture := await self._picture(decided, KEPT_PIXELS):
            entry = entry.model_copy(update={"picture": picture})
            await in_background(self._writer.put_entry, entry)
            # A worker may have removed the entry with its post, while the picture was on its way.
            if await in_background(read_decision, self._store, entry.id) is None:
                await in_background(self._writer.remove_entry, DECISIONS, entry.id)
        for pause in (0, _WORKERS_KNOW_SECONDS):
            await asyncio.sleep(pause)
            await self._mark(await in_background(self._members, decided), entry)
            for verdict in await in_background(lambda: [*self._queued_alike(entry)]):
                needs_picture = verdict.post.images != entry.image_urls
                jpeg = await self._picture(verdict, VIEW_PIXELS) if needs_picture else None
                if await first_copy(verdict.post, [(entry, 1)], jpeg):
                    await self._mark([verdict], entry)

    def _members(self, decided: Verdict) -> list[Verdict]:
        """The queued posts of its group, and those that an earlier decision on it settled."""
        keys, run = self._store.keys, self._store.run
        queued = run(group_members(keys, decided.group)) if decided.group else []
        return [v for v in (*queued, *run(copies_of(keys, decided.id))) if v.id != decided.id]

    def _queued_alike(self, entry: Entry) -> Iterator[Verdict]:
        for verdict in self._search.alike(entry.wordings):
            wording = wording_of(verdict.post.title, verdict.post.body)
            is_alike = any(likeness(wording, other) for other in entry.wordings)
            if is_alike and may_be_copy(verdict.post, verdict.id, wording, entry):
                yield verdict

    async def _mark(self, verdicts: list[Verdict], entry: Entry) -> None:
        copy = as_copy(entry, 1)
        changed = [
            with_matches(v, (copy, *(m for m in v.matches if m.kind != "copy"))) for v in verdicts
        ]
        await in_background(
            self._writer.rewrite,
            [new for new, old in zip(changed, verdicts, strict=True) if new != old],
        )

    async def _unmark(self, post_id: str, after_seconds: float = 0) -> None:
        await asyncio.sleep(after_seconds)
        copies = await in_background(self._store.run, copies_of(self._store.keys, post_id))
        changed = [with_matches(v, tuple(m for m in v.matches if m.kind != "copy")) for v in copies]
        await in_background(self._writer.rewrite, changed)

    async def _picture(self, verdict: Verdict, size: int) -> bytes | None:
        with suppress(UnusableImage):
            return (
                await self._thumbnail(verdict.post.image_url, size)
                if verdict.post.image_url
                else None
            )
        return None

    def _follow(self, post_id: str, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await work
            except FeedsiftError as error:
                log.warning(
                    "some copies were not updated; `feedsift rescore --since` does that",
                    reason=str(error),
                )
            finally:
                del self._following[post_id]

        self._following[post_id] = asyncio.eager_task_factory(asyncio.get_running_loop(), run())

    async def _stop(self, post_id: str) -> None:
        if task := self._following.get(post_id):
            task.cancel()
            await asyncio.wait([task])
