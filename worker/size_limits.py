"""What a worker has learned about the largest message that each topic takes."""

from contextlib import suppress

from feedsift.errors import Unavailable
from feedsift.kafka.connection import open_admin
from feedsift.kafka.messages import Message
from feedsift.kafka.topics import MAX_MESSAGE_BYTES, topic_config
from feedsift.settings import Settings


class SizeLimits:
    """A transaction cannot leave out a message that is refused, so it must know the limit.

    After a refusal its records are read again, and this time `fits` turns that message away.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits: dict[str, int] = {}

    def fits(self, message: Message) -> bool:
        return message.size <= self._limits.get(message.topic, MAX_MESSAGE_BYTES)

    def note_refusal(self, message: Message) -> None:
        """Blocks while it asks for the topic's limit, which this user may not be shown."""
        limit = message.size - 1
        with suppress(Unavailable), open_admin(self._settings) as admin:
            limit = min(
                limit, int(topic_config(admin, message.topic).get("max.message.bytes", limit))
            )
        self._limits[message.topic] = limit
