"""The names of the keys. docs/formats.md describes what each holds."""

import re
from zlib import crc32

# A verdict and its index entries are in one cluster slot, so that a script changes them together.
SHARDS = 16


class Keys:
    def __init__(self, prefix: str) -> None:
        self._root = f"{prefix}:1:"
        self.shards = [f"{self._root}{{{number}}}:" for number in range(SHARDS)]
        self.feed = f"{self._root}feed"
        self.shadows = f"{self._root}shadows"
        self.every_verdict = re.sub(r"([*?\[\]\\])", r"\\\1", self._root) + "*}:verdict:*"

    def shard(self, post_id: str) -> str:
        return self.shards[crc32(post_id.encode()) % SHARDS]

    def verdict(self, post_id: str) -> str:
        return f"{self.shard(post_id)}verdict:{post_id}"

    def decision(self, post_id: str) -> str:
        return f"{self.shard(post_id)}decision:{post_id}"

    def counts(self, period: int) -> str:
        return f"{self._root}counts:{period}"

    def shadow_counts(self, models: str) -> str:
        return f"{self._root}shadow:counts:{models}"

    def shadow_examples(self, models: str) -> str:
        return f"{self._root}shadow:examples:{models}"


def subreddit_key(name: str) -> str:
    """Lowers only ASCII letters, as Lua does, so that this matches the keys of write.lua."""
    return name.encode().lower().decode()
