"""Writes posts, and reads their verdicts. It shares the cores, so it uses a client in C."""

import threading
import time

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from feedsift.kafka.messages import Message, post_message
from feedsift.records.post import Post
from feedsift.settings import Settings
from feedsift.stack.processes import Service

# Quix Streams holds back the verdicts of a backlog for most of its run.
_TIMEOUT_SECONDS = 240
_TICK = 0.02


class Stream:
    def __init__(self, settings: Settings, fleet: list[Service]) -> None:
        self._settings, self._fleet = settings, fleet
        broker = {"bootstrap.servers": settings.kafka, "log_level": 3}
        self._writer = Producer(broker | {"linger.ms": 100, "partitioner": "murmur2"})
        self._reader = Consumer(
            broker
            | {
                "group.id": f"{settings.group}-reader",
                "enable.auto.commit": False,
                "fetch.wait.max.ms": int(1000 * settings.kafka_fetch_wait_seconds),
            }
        )
        topic, numbers = settings.verdicts_topic, range(settings.partitions)
        self._reader.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in numbers])

    def send(self, posts: list[Post], rate: float = 0) -> tuple[np.ndarray, np.ndarray, list]:
        """When each post was due, when its verdict came, and the verdict."""
        messages = [post_message(self._settings, post) for post in posts]
        # In ticks, since a request for each post would keep the broker busy.
        due = time.monotonic() + np.arange(len(posts)) / (rate or np.inf) // _TICK * _TICK
        writer = threading.Thread(target=self._write, args=(messages, due), daemon=True)
        writer.start()
        waiting = {message.key: number for number, message in enumerate(messages)}
        arrived, texts, heard_at = np.zeros(len(posts)), [b""] * len(posts), time.monotonic()
        while waiting:
            record = self._reader.poll(0.2)
            if record is not None and record.key() in waiting:
                number, heard_at = waiting.pop(record.key()), time.monotonic()
                arrived[number], texts[number] = heard_at, record.value()
                continue
            for service in self._fleet:
                service.check()
            if time.monotonic() - heard_at > _TIMEOUT_SECONDS:
                raise TimeoutError(f"{len(waiting)} verdicts never came")
        writer.join()
        return due, arrived, texts

    def _write(self, messages: list[Message], due: np.ndarray) -> None:
        done = 0
        while done < len(messages):
            time.sleep(max(0, due[done] - time.monotonic()))
            end = min(done + 500, int(np.searchsorted(due, time.monotonic(), side="right")))
            for message in messages[done:end]:
                self._writer.produce(message.topic, message.value, message.key)
            self._writer.flush(_TIMEOUT_SECONDS)
            done = end

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
