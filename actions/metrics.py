"""Every metric that `act` exposes. The descriptions here are their documentation."""

from prometheus_client import Counter, Gauge

READ = Counter("feedsift_act_read", "Verdicts and deletions that were read")
DELIVERIES = Counter(
    "feedsift_act_deliveries", "Attempts: delivered, retried or failed", ["target", "result"]
)
WAITING = Gauge("feedsift_act_waiting", "Posts with something still to be sent", ["target"])
FAILED = Gauge("feedsift_act_failed", "Deliveries that `feedsift act failed` lists", ["target"])
CONDITION_FAILURES = Counter(
    "feedsift_act_condition_failures", "Verdicts on which a target's condition failed", ["target"]
)
