"""How the inputs of single posts become one batch for each graph, and the outputs single again."""

from collections.abc import Hashable
from typing import Protocol

import numpy as np

from feedsift.model_repo.backend.splitting import Tensors
from feedsift.text.tokenizing import TitleTokenizer


class Collator(Protocol):
    def known_good(self) -> Tensors:
        """One post's inputs that a working graph never fails on."""

    def batch_key(self, post: Tensors) -> Hashable:
        """Only posts with equal keys can be stacked."""

    def stack(self, posts: list[Tensors]) -> Tensors: ...

    def unpad(self, post: Tensors, outputs: Tensors) -> Tensors:
        """Removes from one post's outputs whatever `stack` added to its inputs."""


class TitleCollator:
    """Titles of all lengths share a batch. The engine runs each at its own length again."""

    def __init__(self, tokenizer: TitleTokenizer) -> None:
        self._tokenizer = tokenizer

    def known_good(self) -> Tensors:
        return {"ids": self._tokenizer("a")}

    def batch_key(self, post: Tensors) -> Hashable:
        return None

    def stack(self, posts: list[Tensors]) -> Tensors:
        longest = max(len(post["ids"]) for post in posts)
        ids = np.full((len(posts), longest), self._tokenizer.pad_id, np.int32)
        for row, post in zip(ids, posts, strict=True):
            row[: len(post["ids"])] = post["ids"]
        return {"ids": ids}

    def unpad(self, post: Tensors, outputs: Tensors) -> Tensors:
        if "context" not in outputs:
            return outputs
        return outputs | {"context": outputs["context"][: len(post["ids"])]}


class SameShapeCollator:
    """Nothing is padded, so only posts whose inputs have the same shapes share a batch."""

    def __init__(self, known_good: Tensors) -> None:
        self._known_good = known_good

    def known_good(self) -> Tensors:
        return self._known_good

    def batch_key(self, post: Tensors) -> Hashable:
        return shapes_of(post)

    def stack(self, posts: list[Tensors]) -> Tensors:
        return {name: np.stack([post[name] for post in posts]) for name in posts[0]}

    def unpad(self, post: Tensors, outputs: Tensors) -> Tensors:
        return outputs


def shapes_of(post: Tensors) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in post.values())
