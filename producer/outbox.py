"""Sends posts in the background, in batches, with a bounded number waiting."""

import queue
import threading
from typing import Self

from feedsift.kafka.messages import Message, post_message
from feedsift.kafka.sending import Sender
from feedsift.kafka.topics import ensure_topics
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

_MAX_WAITING = 4_000


class Outbox:
    """`acknowledged` counts the posts, in order, that Kafka has. Leaving waits for the rest.

    After a failure nothing more is sent, and `put` or leaving raises it.
    """

    def __init__(self, settings: Settings) -> None:
        self.acknowledged = 0
        self._settings = settings
        self._waiting: queue.Queue[Message | None] = queue.Queue(_MAX_WAITING)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._send_all, daemon=True)

    def __enter__(self) -> Self:
        ensure_topics(self._settings, self._settings.posts_topic)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._thread.join()
        if self._failure:
            raise self._failure

    def put(self, post: Post | Deletion) -> None:
        if self._failure:
            raise self._failure
        self._waiting.put(post_message(self._settings, post))

    def _send_all(self) -> None:
        sender = Sender(self._settings)
        taken: list[Message | None] = []
        while None not in taken[-1:]:
            taken = [self._waiting.get()]
            taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
            batch = [message for message in taken if message]
            if batch and not self._failure:
                try:
                    sender.send(batch)
                    self.acknowledged += len(batch)
                except Exception as error:
                    self._failure = error
        sender.close()
