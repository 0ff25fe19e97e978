"""How much memory Redis needs for a stream of posts. `benchmarks/memory.py` checks this."""

from collections.abc import Sequence
from statistics import fmean

from feedsift.records.verdict import Verdict
from feedsift.settings import Settings

from .lifetimes import is_short_lived
from .packing import pack

# What a verdict takes beside its value: the key, its index entries and the allocator's rounding.
_QUEUED_BYTES, _UNQUEUED_BYTES, _SHORT_LIVED_BYTES = 1650, 690, 530
_REVISION_BYTES = 35
# Without a sample: the sizes for a post of Reddit that has no body, and a usual share in the queue.
_USUAL_JSON_BYTES, _USUAL_PACKED_BYTES, _USUAL_SHARE_QUEUED = 850, 330, 0.03
_SMALLEST_SAMPLE = 100


def bytes_needed(settings: Settings, posts_per_second: float, sample: Sequence[Verdict]) -> float:
    """Once the stream has run for `ttl_seconds`, if its verdicts are like those of the sample."""
    ttl, allowed_ttl = settings.ttl_seconds, settings.allowed_ttl_seconds

    def short_lived(packed_bytes: int) -> int:
        return (packed_bytes + _SHORT_LIVED_BYTES) * allowed_ttl + _REVISION_BYTES * ttl

    def long_lived(json_bytes: int, *, is_queued: bool) -> int:
        return (json_bytes + (_QUEUED_BYTES if is_queued else _UNQUEUED_BYTES)) * ttl

    def byte_seconds(verdict: Verdict) -> int:
        if is_short_lived(verdict, settings):
            return short_lived(len(pack(verdict, verdict.to_json())))
        return long_lived(len(verdict.to_json()), is_queued=verdict.is_queued)

    if len(sample) >= _SMALLEST_SAMPLE:
        return posts_per_second * fmean(map(byte_seconds, sample))
    queued, allowed = (long_lived(_USUAL_JSON_BYTES, is_queued=flag) for flag in (True, False))
    if allowed_ttl < ttl:
        allowed = short_lived(_USUAL_PACKED_BYTES)
    return posts_per_second * (allowed + _USUAL_SHARE_QUEUED * (queued - allowed))
