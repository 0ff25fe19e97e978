"""The job on arroyo: threads for I/O, a batch step, and commits after the broker's answer."""

import orjson
from arroyo.backends.kafka import KafkaConsumer, KafkaPayload, KafkaProducer
from arroyo.backends.kafka.configuration import build_kafka_consumer_configuration
from arroyo.processing import StreamProcessor
from arroyo.processing.strategies import (
    BatchStep,
    CommitOffsets,
    ProcessingStrategyFactory,
    Produce,
    RunTaskInThreads,
    UnbatchStep,
)
from arroyo.types import Topic
from job import CONSUMER, OPTIONS, PRODUCER, judge_and_cache, with_pixels

BROKER = {"bootstrap.servers": OPTIONS["kafka"]}


def fetch(message):
    return with_pixels(orjson.loads(message.payload.value))


def judge(message):
    verdicts = judge_and_cache([value.payload for value in message.payload])
    return [
        value.replace(KafkaPayload(key, text, []))
        for value, (key, text) in zip(message.payload, verdicts, strict=True)
    ]


class Steps(ProcessingStrategyFactory):
    producer = KafkaProducer(BROKER | PRODUCER, use_simple_futures=True)

    def create_with_partitions(self, commit, partitions):
        step = Produce(self.producer, Topic(OPTIONS["verdicts"]), CommitOffsets(commit))
        # This step loses a batch that the next refuses, so its queue has room for all.
        step = RunTaskInThreads(judge, 2, OPTIONS["pending"], UnbatchStep(step))
        step = BatchStep(OPTIONS["batch"], OPTIONS["batch_seconds"], step)
        return RunTaskInThreads(fetch, OPTIONS["threads"], OPTIONS["pending"], step)


configuration = build_kafka_consumer_configuration(
    BROKER, OPTIONS["group"], auto_offset_reset="earliest", override_params=CONSUMER
)
StreamProcessor(KafkaConsumer(configuration), Topic(OPTIONS["posts"]), Steps()).run()
