"""Keeps the lag metric up to date, also for partitions that the consumer has not reached."""

import threading
from contextlib import suppress

from kafka import TopicPartition
from kafka.admin import OffsetSpec

from feedsift.kafka.connection import open_admin
from feedsift.settings import Settings
from feedsift.worker import metrics

_EVERY_SECONDS = 1


class LagReporter:
    """Asks for the partitions' ends in a thread, where a slow broker cannot hold up polling."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # For each partition of this worker, the offset before which all is finished.
        self.finished: dict[int, int] = {}

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(_EVERY_SECONDS):
            # The consumer reports an outage. Until it ends, the last lag stands.
            with suppress(Exception), open_admin(self._settings) as admin:
                while not stopping.is_set():
                    finished, topic = self.finished, self._settings.posts_topic
                    wanted = {TopicPartition(topic, n): OffsetSpec.LATEST for n in finished}
                    ends = admin.list_partition_offsets(wanted, "read_committed")
                    metrics.set_lag(
                        {p.partition: end.offset - finished[p.partition] for p, end in ends.items()}
                    )
                    stopping.wait(_EVERY_SECONDS)
