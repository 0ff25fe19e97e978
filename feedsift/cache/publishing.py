"""Writes outcomes to Redis and to the verdicts topic, and keeps the two in agreement."""

from collections.abc import Callable, Sequence

from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import entry_key
from feedsift.records.match import DECISIONS
from feedsift.records.verdict import DeletionMarker, Outcome

from .activity import announce
from .filters import Selection
from .listing import MAX_PAGE, newest_first
from .store import Mode, VerdictStore


class Publisher:
    """Stores outcomes in two steps: `cache`, and then `publish`.

    Both block, and neither is thread-safe. After `Unavailable`, the same call may be made again.
    """

    def __init__(
        self,
        store: VerdictStore,
        sender: Sender,
        is_banked: Callable[[bytes], object] = lambda _: True,
    ) -> None:
        """`is_banked` spares the banks topic a tombstone for a key that it never had."""
        self._store = store
        self._sender = sender
        self._is_banked = is_banked
        self._settings = store.settings

    def cache(self, outcomes: Sequence[Outcome], mode: Mode = "new") -> list[Message | None]:
        """Writes to Redis, and returns a message for each outcome that was stored.

        An outcome that lost to a newer revision gives None.
        """
        written = self._store.write(outcomes, mode)
        announce(self._store, written, counted=mode == "new")
        markers = [
            one.outcome for one in written if one.text and isinstance(one.outcome, DeletionMarker)
        ]
        # These topics are kept for ever, so they must forget an erased post's words and picture.
        # Redis may have lost the decision, so it is not asked whether there was one.
        if erased := [marker.id for marker in markers if not marker.removed]:
            keys = filter(self._is_banked, (entry_key(DECISIONS, post_id) for post_id in erased))
            self._sender.send(
                [
                    Message(self._settings.reviews_topic, post_id.encode(), None)
                    for post_id in erased
                ]
                + [Message(self._settings.banks_topic, key, None) for key in keys]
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

    def delete_author(self, author: str, timestamp_ms: int) -> set[str]:
        """Deletes the posts that an author had sent by then, and those still on their way.

        Returns the ids of the verdicts that this removed.
        """
        self._store.note_deleted_author(author, timestamp_ms)
        wanted, after, deleted = Selection({"author": author}), None, set[str]()
        while True:
            page = self._store.run(newest_first(self._store.keys, wanted, MAX_PAGE, after))
            earlier = [v for v in page.verdicts if v.revision.timestamp_ms <= timestamp_ms]
            if markers := [DeletionMarker.after(v.id, timestamp_ms) for v in earlier]:
                # The topic goes first: once Redis forgets these posts, a retry cannot find them.
                self._sender.send([self._message(m.id, m.to_json()) for m in markers])
                self.cache(markers)
            after, deleted = page.next, deleted | {marker.id for marker in markers}
            if not after:
                return deleted

    def _message(self, post_id: str, text: bytes | None) -> Message:
        return Message(self._settings.verdicts_topic, post_id.encode(), text)
