"""The graphs of one version of a model, which take single posts and run them in batches."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from feedsift.common.batching import Batcher
from feedsift.common.observing import Observer
from feedsift.errors import InferenceFailed, Unavailable
from feedsift.model_repo.backend.splitting import Tensors

from .card import Card, Part
from .collating import Collator, shapes_of
from .engine import Engine

# A post is blamed only after it failed this often, alone, on a model that was shown to work.
# Behind a load balancer each attempt may meet another server, so there are several.
_ATTEMPTS_ALONE = 6
_CONCURRENT_REQUESTS = 2


class Graphs[Kind: Card]:
    def __init__(
        self,
        engine: Engine,
        card: Kind,
        collators: dict[Part, Collator],
        batch_size: int,
        observer: Observer | None = None,
        posts_in_flight: Callable[[], int] = lambda: 0,
    ) -> None:
        self.card = card
        self._engine = engine
        self._collators = collators
        self._batch_size = batch_size
        self._observer = observer
        self._posts_in_flight = posts_in_flight
        self._batchers: dict[Hashable, Batcher[Tensors, Tensors]] = {}

    async def infer(self, part: Part, inputs: Tensors) -> Tensors:
        """Runs one graph on one post.

        Raises `InferenceFailed` only if this post is the cause, and `Unavailable` otherwise.
        """
        key = part, self._collators[part].batch_key(inputs)
        if key not in self._batchers:
            self._batchers[key] = Batcher(
                partial(self._run_isolating_failures, part),
                self._batch_size,
                _CONCURRENT_REQUESTS,
                self._posts_in_flight,
                group_by=shapes_of,
            )
        return await self._batchers[key].submit(inputs)

    async def check(self, part: Part) -> None:
        """Raises `Unavailable` unless the graph answers an input that is known to be good."""
        try:
            await self._run_batch(part, [self._collators[part].known_good()])
        except InferenceFailed as error:
            raise Unavailable(f"model {self.card.full_name} is not working: {error}") from error

    def _derived(self, part: Part, outputs: Tensors) -> Tensors:
        """More outputs, computed for the whole batch."""
        return {}

    async def _run_isolating_failures(
        self, part: Part, posts: list[Tensors]
    ) -> list[Tensors | Exception]:
        if self._observer:
            self._observer.batch(part, len(posts))
        try:
            return [*await self._run_batch(part, posts)]
        except InferenceFailed:
            await self.check(part)
            return [await self._run_alone(part, post) for post in posts]

    async def _run_alone(self, part: Part, post: Tensors) -> Tensors | Exception:
        for _ in range(_ATTEMPTS_ALONE):
            try:
                return (await self._run_batch(part, [post]))[0]
            except InferenceFailed as error:
                failure = error
                await self.check(part)
        return failure

    async def _run_batch(self, part: Part, posts: list[Tensors]) -> list[Tensors]:
        collator = self._collators[part]
        outputs = await self._engine.run(self.card, part, collator.stack(posts))
        result = outputs["logits" if "logits" in outputs else "values"]
        if len(result) != len(posts) or not np.isfinite(result).all():
            raise InferenceFailed("the model gave no finite scores")
        outputs |= self._derived(part, outputs)
        return [
            collator.unpad(post, {name: rows[row] for name, rows in outputs.items()})
            for row, post in enumerate(posts)
        ]
