"""A message that is to be sent."""

from collections.abc import Sequence
from typing import NamedTuple

from feedsift.records.bank_entry import Entry
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

# More than a batch's header and one record's own fields take.
_OVERHEAD_BYTES = 128


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()

    @property
    def size(self) -> int:
        """At least the bytes of a batch that holds only this message."""
        headers = sum(len(name) + len(value) for name, value in self.headers)
        return len(self.key or b"") + len(self.value or b"") + headers + _OVERHEAD_BYTES


def post_message(settings: Settings, post: Post | Deletion) -> Message:
    value = post.to_json() if isinstance(post, Post) or post.author or post.removed else None
    return Message(settings.posts_topic, post.id.encode(), value)


def entry_message(settings: Settings, entry: Entry) -> Message:
    return Message(settings.banks_topic, entry.key, entry.to_json())
