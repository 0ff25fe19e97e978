"""Reddit writes ids and communities with and without a prefix."""

import re

_FULLNAME = re.compile(r"t3_([0-9a-z]+)")
_COMMUNITY_PREFIX = re.compile(r"^/?(?:[rR]/)?")


def bare_id(name: str) -> str:
    """`t3_abc` and `abc` are the same post."""
    match = _FULLNAME.fullmatch(name)
    return match[1] if match else name


def bare_subreddit(name: str) -> str:
    """`/r/pics/`, `r/pics` and `pics` are the same community."""
    return _COMMUNITY_PREFIX.sub("", name).rstrip("/") if "/" in name else name
