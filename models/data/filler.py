"""Copies of training posts with everyday words added, so that padding a fake hides nothing."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from .dataset import Example

_SHARE = 0.2
_MOST_WORDS = 16
_IN_FRONT = 0.7


def with_filler(
    examples: Iterable[Example], everyday: Sequence[str], seed: int
) -> Iterator[Example]:
    """Gives every example, and after some of them a copy with the start of an everyday title.

    Use it on ordinary posts too, or a long title would itself be evidence of a fake.
    """
    chance = random.Random(seed)
    for example in examples:
        yield example
        if chance.random() < _SHARE:
            filler = " ".join(chance.choice(everyday).split()[: chance.randint(1, _MOST_WORDS)])
            parts = [filler, example.post.title]
            title = " ".join(parts if chance.random() < _IN_FRONT else reversed(parts))
            yield example._replace(post=replace(example.post, title=title))
