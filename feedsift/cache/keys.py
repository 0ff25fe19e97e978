"""The names of the keys. docs/formats.md describes what each holds."""

import re
from hashlib import blake2b
from zlib import crc32

from feedsift.records.links import plain_permalink

# A verdict and its index entries are in one cluster slot, so that a script changes them together.
SHARDS = 16
# A key costs Redis over 150 bytes, so what is small shares one of so many in each shard.
BUCKETS = 2**16
_PLAIN_TAGS = [str(number) for number in range(SHARDS)]
# The plain tags' slots bunch together. Each of these is in the middle of its sixteenth of them.
_SPREAD_TAGS = [
    f"s{number}"
    for number in (185, 678, 853, 943, 193, 28, 845, 955, 905, 815, 78, 378, 408, 518, 628, 738)
]


class Keys:
    def __init__(self, prefix: str) -> None:
        self._root = f"{prefix}:1:"
        self.feed = f"{self._root}feed"
        self.shadows = f"{self._root}shadows"
        self.workers = f"{self._root}workers"
        self.targets = f"{self._root}targets"
        self.layout = f"{self._root}layout"
        escaped = re.sub(r"([*?\[\]\\])", r"\\\1", self._root)
        self.every_verdict = escaped + "*}:verdict:*"
        self.every_plain_key = escaped + "{[0-9]*"
        self.use_tags(spread=False)

    def use_tags(self, *, spread: bool) -> None:
        self.is_spread = spread
        self.shards = [
            f"{self._root}{{{tag}}}:" for tag in (_SPREAD_TAGS if spread else _PLAIN_TAGS)
        ]

    def shard(self, post_id: str) -> str:
        return self.shards[crc32(post_id.encode()) % SHARDS]

    def verdict(self, post_id: str) -> str:
        return f"{self.shard(post_id)}verdict:{post_id}"

    def decision(self, post_id: str) -> str:
        return f"{self.shard(post_id)}decision:{post_id}"

    def revision(self, post_id: str) -> tuple[str, bytes]:
        """The hash, and the field in it, that remember the revision of an allowed post."""
        name = post_id.encode()
        key = f"{self.shard(post_id)}revisions:{crc32(name) // SHARDS % BUCKETS:x}"
        return key, blake2b(name, digest_size=6).digest()

    def permalink(self, permalink: str) -> str:
        """Named by a digest, since the link may hold the title of a post that is later deleted."""
        digest = blake2b(plain_permalink(permalink).encode(errors="replace"), digest_size=12)
        return f"{self._root}permalink:{digest.hexdigest()}"

    def unsent(self, post_id: str) -> str:
        return f"{self.shard(post_id)}unsent"

    def target(self, name: str) -> str:
        """The start of a target's keys, which share a cluster slot."""
        return f"{self._root}{{target:{name}}}:"

    def claim(self, name: str) -> str:
        return f"{self._root}claim:{name}"

    def counts(self, period: int) -> str:
        return f"{self._root}counts:{period}"

    def shadow_counts(self, models: str) -> str:
        return f"{self._root}shadow:counts:{models}"

    def shadow_examples(self, models: str) -> str:
        return f"{self._root}shadow:examples:{models}"


def author_bucket(name: str) -> str:
    return f"{crc32(name.encode()) % BUCKETS:x}"


def subreddit_key(name: str) -> str:
    """Lowers only ASCII letters, as Lua does, so that this matches the keys of write.lua."""
    return name.encode().lower().decode()
