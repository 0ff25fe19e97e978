from datetime import UTC, datetime, timedelta

from feedsift.records.labels import SIX_WAY
from feedsift.records.verdict import JudgedPost, Verdict


def verdict_of(post_id, action="allow", *, age=0, risk=0.5, offset=0, label=None, **post):
    return Verdict(
        id=post_id,
        revision=(1, offset),
        model="test-v1",
        decided_at=datetime.now(UTC) - timedelta(seconds=age),
        post=JudgedPost(**{"title": f"Title of {post_id}", **post}),
        scores=dict.fromkeys(SIX_WAY, 1 / 6),
        risk=risk,
        action=action,
        label=label or ("no_signal" if action == "allow" else "satire"),
        image="none",
    )
