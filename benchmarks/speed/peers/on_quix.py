"""The job on Quix Streams. Its steps take one record at a time, so a sink does the work.

A `BatchingSink` would wait for the slowest image of each partition in turn. This one starts a
download when its record arrives, and waits once for each checkpoint.
"""

from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

from job import CONSUMER, OPTIONS, PRODUCER, judge_and_cache, with_pixels
from quixstreams import Application
from quixstreams.sinks import BaseSink


class Verdicts(BaseSink):
    def __init__(self, producer):
        super().__init__()
        self._producer = producer
        self._threads = ThreadPoolExecutor(OPTIONS["threads"])
        self._downloads = []

    def add(self, value, **_):
        self._downloads.append(self._threads.submit(with_pixels, value))

    def flush(self):
        finished, self._downloads = as_completed(self._downloads), []
        while batch := [download.result() for download in islice(finished, OPTIONS["batch"])]:
            for key, text in judge_and_cache(batch):
                self._producer.produce(OPTIONS["verdicts"], text, key, on_delivery=_require_sent)
        if self._producer.flush():
            raise RuntimeError("verdicts were not delivered")


def _require_sent(error, _message):
    if error:
        raise RuntimeError(error)


app = Application(
    OPTIONS["kafka"],
    consumer_group=OPTIONS["group"],
    auto_offset_reset="earliest",
    commit_every=OPTIONS["pending"],
    commit_interval=OPTIONS["batch_seconds"],
    consumer_poll_timeout=min(1.0, OPTIONS["batch_seconds"]),
    consumer_extra_config=CONSUMER,
    producer_extra_config=PRODUCER,
    loglevel="WARNING",
)
app.dataframe(app.topic(OPTIONS["posts"])).sink(Verdicts(app.get_producer()))
app.run()
