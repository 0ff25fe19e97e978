"""Takes some posts' letters out of the dead-letter topic."""

import json
from collections.abc import Collection
from contextlib import closing, suppress
from itertools import batched
from typing import Any

from kafka import TopicPartition

from feedsift.errors import BadPost
from feedsift.kafka.connection import open_admin
from feedsift.kafka.messages import Message
from feedsift.kafka.posts import PostDecoder
from feedsift.kafka.reading import read_topic
from feedsift.kafka.sending import Sender
from feedsift.settings import Settings

from .replay import handled_group, id_in, mark_as_handled


def purge_letters(settings: Settings, ids: Collection[str], author: str | None) -> int:
    """Returns how many that removed.

    Kafka can only cut off a topic's start, so the other letters are first written to its end.
    """
    posts, topic = PostDecoder(settings), settings.dead_topic

    def is_erased(letter: Any) -> bool:
        return id_in(posts, letter) in ids or bool(author and _is_by(author, posts, letter))

    count, ends = 0, {}
    for letter in read_topic(settings, topic):
        count += is_erased(letter)
        ends[TopicPartition(topic, letter.partition)] = letter.offset + 1
    if not count:
        return 0
    waiting = {
        (r.partition, r.offset) for r in read_topic(settings, topic, handled_group(settings))
    }
    with closing(Sender(settings)) as sender:
        # Those that wait go last, so that one offset still says which have been dealt with.
        for is_waiting in (False, True):
            kept = (
                Message(topic, r.key, r.value, r.headers)
                for r in read_topic(settings, topic)
                if r.offset < ends.get(TopicPartition(topic, r.partition), 0)
                and ((r.partition, r.offset) in waiting) == is_waiting
                and not is_erased(r)
            )
            places = [sender.send(some)[-1] for some in batched(kept, 100, strict=False)]
            if not is_waiting:
                last_handled = places[-1].offset if places else None
    with open_admin(settings) as admin:
        admin.delete_records(ends)
    mark_as_handled(settings, ends if last_handled is None else {min(ends): last_handled + 1})
    return count


def _is_by(author: str, posts: PostDecoder, letter: Any) -> bool:
    """A letter that cannot be read counts if it holds the name as a JSON string."""
    with suppress(BadPost):
        return str(posts.mapping.apply(posts.record(letter.value or b"")).get("author")) == author
    return json.dumps(author, ensure_ascii=False).encode() in (letter.value or b"")
