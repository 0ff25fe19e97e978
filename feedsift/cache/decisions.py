"""Moderators' decisions in Redis, and the outbox that carries them on to Kafka."""

from collections.abc import Sequence

from feedsift.records.decision import Decision

from .queries import get_values, in_pipeline
from .store import VerdictStore

# A decision outlives its verdict, so that it still holds if the post is sent again.
_SECONDS = 365 * 86_400
# KEYS: the decision, and its shard's outbox. ARGV: what it must be now, what it becomes, seconds to
# live, the post's id, and the record for Kafka.
_REPLACE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
redis.call('HSET', KEYS[2], ARGV[4], ARGV[5])
redis.call('EXPIRE', KEYS[2], ARGV[3])
return 1
"""
_MARK_SENT = """
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])
"""


def read_decision(store: VerdictStore, post_id: str) -> bytes | None:
    return store.run(get_values(map(store.keys.decision, [post_id])))[0]


def replace_decision(store: VerdictStore, expected: bytes | None, decision: Decision) -> bool:
    """Stores it and puts it in the outbox, in one step. False if another came since `expected`."""
    store.claim_layout()
    keys = store.keys.decision(decision.id), store.keys.unsent(decision.id)
    values = expected or b"", _without_post(decision), _SECONDS, decision.id, decision.to_json()
    return bool(store.write_durably([("EVAL", _REPLACE, 2, *keys, *values)], keys)[0])


def restore_decisions(store: VerdictStore, decisions: Sequence[Decision]) -> None:
    """Leaves alone one that Redis has a later step of."""
    store.claim_layout()
    held = store.run(get_values(keys := [store.keys.decision(d.id) for d in decisions]))
    commands = [
        ("SET", key, _without_post(decision), "EX", _SECONDS)
        for key, decision, text in zip(keys, decisions, held, strict=True)
        if not text or Decision.parse(text).changed_at <= decision.changed_at
    ]
    store.write_durably(commands, keys)


def unsent_decisions(store: VerdictStore) -> list[bytes]:
    outboxes = ([f"{shard}unsent"] for shard in store.keys.shards)
    with store.connected() as client:
        return [text for texts in in_pipeline("hvals", outboxes)(client) for text in texts]


def mark_sent(store: VerdictStore, post_id: str, text: bytes) -> bool:
    """False if the outbox no longer holds this: it was replaced, erased or sent by another."""
    with store.connected() as client:
        return bool(client.eval(_MARK_SENT, 1, store.keys.unsent(post_id), post_id, text))


def _without_post(decision: Decision) -> str:
    """A removed post's title must not stay in Redis."""
    return decision.model_dump_json(exclude={"post"})
