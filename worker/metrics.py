"""Every metric that a worker exposes. The descriptions here are their documentation."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from feedsift.records.verdict import DeletionMarker, Verdict

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

LAG = Gauge("feedsift_lag", "Records not yet finished in a partition of this worker", ["partition"])
IN_FLIGHT = Gauge("feedsift_in_flight", "Records that are being worked on")
PARKED = Gauge("feedsift_parked", "Posts that are set aside, waiting for a slow image host")
STAGE_SECONDS = Histogram(
    "feedsift_stage_seconds",
    "A post's time in a stage, queueing included: title, fetch, decode, image, match or write",
    ["stage"],
    buckets=_SECONDS,
)
BATCH_SIZE = Histogram(
    "feedsift_batch_size",
    "Posts in a request to the model",
    ["graph"],
    buckets=(1, 2, 4, 8, 16, 32, 64),
)
VERDICTS = Counter("feedsift_verdicts", "Verdicts", ["model", "action"])
IMAGES = Counter("feedsift_images", "What became of each verdict's image", ["status"])
MATCHES = Counter("feedsift_matches", "Verdicts with a match, by the kind of their best", ["kind"])
RULES = Counter("feedsift_rules", "Verdicts whose action a rule set", ["rule"])
RULE_FAILURES = Counter("feedsift_rule_failures", "Posts on which a rule failed", ["rule"])
RULES_OUTDATED = Gauge("feedsift_rules_outdated", "1 while changed rules are being refused")
DELETIONS = Counter("feedsift_deletions", "Deletions")
DEAD_LETTERS = Counter("feedsift_dead_letters", "Records sent to the dead-letter topic")
CRASHES = Counter("feedsift_crashes", "Dead letters that an unexpected exception caused")
SKIPPED = Counter("feedsift_skipped_records", "Records that Kafka deleted before they were read")
MISKEYED = Counter("feedsift_miskeyed_records", "Records whose key is not their post's id")
DEAD_LETTER_FLOOD = Gauge("feedsift_dead_letter_flood", "1 while dead letters are flooding in")
SHADOW = Counter(
    "feedsift_shadow", "Posts for the shadow model: agree, disagree, skipped or failed", ["result"]
)


# `labels` takes longer than the counting does, and these are asked for several times a post.
_stage_seconds, _batch_size = cache(STAGE_SECONDS.labels), cache(BATCH_SIZE.labels)
_verdicts, _images = cache(VERDICTS.labels), cache(IMAGES.labels)


class JudgeMetrics:
    def stage(self, name: str, seconds: float) -> None:
        _stage_seconds(name).observe(seconds)

    def batch(self, graph: str, size: int) -> None:
        _batch_size(graph).observe(size)


_lag_partitions: set[int] = set()


def set_lag(by_partition: dict[int, int]) -> None:
    """Replaces the lag of all partitions. A scrape never finds one missing that is still ours."""
    for partition, lag in by_partition.items():
        LAG.labels(partition).set(max(0, lag))
    for partition in _lag_partitions - by_partition.keys():
        LAG.remove(partition)
    _lag_partitions.clear()
    _lag_partitions.update(by_partition)


def count(outcome: Verdict | DeletionMarker) -> None:
    if isinstance(outcome, Verdict):
        _verdicts(outcome.model, outcome.action).inc()
        _images(outcome.image).inc()
        if outcome.matches:
            MATCHES.labels(outcome.matches[0].kind).inc()
        if outcome.rule:
            RULES.labels(outcome.rule).inc()
    else:
        DELETIONS.inc()
