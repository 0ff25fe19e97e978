"""Writes outcomes to Redis and to the verdicts topic, and keeps the two in agreement."""

from collections.abc import Sequence

from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import entry_key
from feedsift.records.match import DECISIONS
from feedsift.records.verdict import DeletionMarker, Outcome, Verdict

from .activity import announce
from .filters import Selection
from .listing import MAX_PAGE, newest_first
from .store import VerdictStore


class Publisher:
    """Stores outcomes in two steps: `cache`, and then `publish`.

    Both block, and neither is thread-safe. After `Unavailable`, the same call may be made again.
    """

    def __init__(self, store: VerdictStore, sender: Sender) -> None:
        self._store = store
        self._sender = sender
        self._settings = store.settings

    def cache(self, outcomes: Sequence[Outcome], *, reviewed: bool = False) -> list[Message | None]:
        """Writes to Redis, and returns a message for each outcome that was stored.

        An outcome that lost to a newer revision gives None. `reviewed` means that a moderator's
        decision changed them, and they are not new.
        """
        written = self._store.write(outcomes, restoring=reviewed)
        stored = [(result.outcome, result) for result in written if result.text]
        announce(
            self._store, [o for o, _ in stored if isinstance(o, Verdict)], counted=not reviewed
        )
        # These topics are kept for ever, so they must forget a deleted post's words and picture.
        if gone := [
            o.id for o, result in stored if isinstance(o, DeletionMarker) and result.has_decision
        ]:
            self._sender.send(
                [Message(self._settings.reviews_topic, i.encode(), None) for i in gone]
                + [Message(self._settings.banks_topic, entry_key(DECISIONS, i), None) for i in gone]
            )
        return [self._message(one.outcome.id, one.text) if one.text else None for one in written]

    def publish(self, messages: Sequence[Message | None]) -> None:
        """Sends the messages that `cache` returned, and returns when Kafka has them."""
        newest = {m.key.decode(): m.value for m in messages if m and m.key}
        while newest:
            self._sender.send([self._message(*entry) for entry in newest.items()])
            # If this process stalled since it wrote to Redis, the partition's next owner may have
            # published a newer revision first. Publish that again, so that it stands last.
            held = zip(newest.items(), self._store.read([*newest]), strict=True)
            newest = {i: now for (i, sent), now in held if now is not None and now != sent}

    def delete_author(self, author: str, timestamp_ms: int) -> int:
        """Deletes the posts that an author had sent by then, and those still on their way.

        Returns how many verdicts that removed.
        """
        self._store.note_deleted_author(author, timestamp_ms)
        wanted, after, count = Selection({"author": author}), None, 0
        while True:
            page = self._store.run(newest_first(self._store.keys, wanted, MAX_PAGE, after))
            earlier = [v for v in page.verdicts if v.revision.timestamp_ms <= timestamp_ms]
            if markers := [DeletionMarker.after(v.id, timestamp_ms) for v in earlier]:
                # The topic goes first: once Redis forgets these posts, a retry cannot find them.
                self._sender.send([self._message(m.id, m.to_json()) for m in markers])
                self.cache(markers)
            after, count = page.next, count + len(markers)
            if not after:
                return count

    def _message(self, post_id: str, text: bytes | None) -> Message:
        return Message(self._settings.verdicts_topic, post_id.encode(), text)
