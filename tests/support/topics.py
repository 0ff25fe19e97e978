from contextlib import closing

from kafka import KafkaConsumer, TopicPartition


def read_all(topic, **connection):
    """Reads until nothing more comes, since tansu reports the ends of partitions too early."""
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    options |= {"receive_message_max_bytes": 2**30, "fetch_max_wait_ms": 20}
    with closing(KafkaConsumer(**connection, **options)) as consumer:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)
        while True:
            polled = consumer.poll(300)
            for records in polled.values():
                yield from records
            if not polled and all(consumer.position(p) >= ends[p] for p in partitions):
                return
