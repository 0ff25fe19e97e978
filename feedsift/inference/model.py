"""One version of a model: takes single posts, and sends them to an engine in batches."""

from collections.abc import Callable
from functools import partial

import numpy as np

from feedsift.model_repo.backend.splitting import Tensors

from ..batching import Batcher
from ..errors import InferenceFailed, Unavailable
from ..observing import Observer
from ..titles import TitleTokenizer
from .card import ModelCard, Part
from .engine import Engine

# A post is blamed only after it failed this often, alone, on a model that was shown to work.
# Behind a load balancer each attempt may meet another server, so there are several.
_ATTEMPTS_ALONE = 6


class Model:
    """`infer` gives a graph's outputs, and the `scores` and `risk` that follow from them.

    It raises `InferenceFailed` only for a post that is itself the cause. Every other failure is
    `Unavailable`.
    """

    def __init__(
        self,
        engine: Engine,
        card: ModelCard,
        batch_size: int,
        observer: Observer | None = None,
        crowd: Callable[[], int] = lambda: 0,
    ) -> None:
        self._crowd = crowd
        self._observer = observer
        self.card = card
        self.tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
        self._engine = engine
        self._batch_size = batch_size
        self._batchers: dict[object, Batcher[Tensors, Tensors]] = {}

    async def infer(self, part: Part, inputs: Tensors) -> Tensors:
        # Titles of all lengths can share a request, since the engine sorts them out again.
        key = part if part == "title" else _shapes(inputs)
        if key not in self._batchers:
            self._batchers[key] = Batcher(
                partial(self._run, part), self._batch_size, 2, self._crowd, _shapes
            )
        return await self._batchers[key].submit(inputs)

    async def check(self, part: Part) -> None:
        """Runs an input that is known to be good."""
        size = self.card.image_size or 0
        inputs: Tensors = {"ids": self.tokenize("a")}
        if part == "image":
            inputs = {
                "context": np.ones(self.card.context_shape, np.float32),
                "pixels": np.zeros((size, size, 3), np.uint8),
            }
        try:
            await self._together(part, [inputs])
        except InferenceFailed as error:
            raise Unavailable(f"model {self.card.label} is not working: {error}") from error

    async def _run(self, part: Part, posts: list[Tensors]) -> list[Tensors | Exception]:
        if self._observer:
            self._observer.batch(part, len(posts))
        try:
            return [*await self._together(part, posts)]
        except InferenceFailed:
            await self.check(part)
            return [await self._alone(part, post) for post in posts]

    async def _alone(self, part: Part, post: Tensors) -> Tensors | Exception:
        for _ in range(_ATTEMPTS_ALONE):
            try:
                return (await self._together(part, [post]))[0]
            except InferenceFailed as error:
                failure = error
                await self.check(part)
        return failure

    async def _together(self, part: Part, posts: list[Tensors]) -> list[Tensors]:
        outputs = await self._engine.run(self.card, part, self._stacked(part, posts))
        if len(outputs["logits"]) != len(posts) or not np.isfinite(outputs["logits"]).all():
            raise InferenceFailed("the model gave no finite scores")
        scaling, logits = getattr(self.card.calibration, part), outputs["logits"]
        outputs |= {
            "scores": scaling.scores(logits).round(7),
            "risk": scaling.risk(logits).round(7),
        }
        results = [{name: rows[i] for name, rows in outputs.items()} for i in range(len(posts))]
        if part == "title":
            for post, result in zip(posts, results, strict=True):
                result["context"] = result["context"][: len(post["ids"])]
        return results

    def _stacked(self, part: Part, posts: list[Tensors]) -> Tensors:
        if part == "image":
            return {name: np.stack([post[name] for post in posts]) for name in posts[0]}
        longest = max(len(post["ids"]) for post in posts)
        ids = np.full((len(posts), longest), self.card.pad_id, np.int32)
        for row, post in zip(ids, posts, strict=True):
            row[: len(post["ids"])] = post["ids"]
        return {"ids": ids}


def _shapes(inputs: Tensors) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in inputs.values())
