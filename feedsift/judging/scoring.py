"""The model's answers about one post's text and pictures."""

import asyncio
from typing import NamedTuple, Self

import numpy as np

from feedsift.common.observing import Observer, timed
from feedsift.images.preparation import Pixels
from feedsift.inference.model import Model
from feedsift.model_repo.backend.splitting import Tensors
from feedsift.records.post import Post
from feedsift.text.windows import ending_of, english_windows


class Score(NamedTuple):
    scores: list[float]
    risk: float
    # Which of the post's images it rests on, if any.
    image_index: int | None = None

    @classmethod
    def of(cls, outputs: Tensors, image_index: int | None = None) -> Self:
        return cls(outputs["scores"].tolist(), float(outputs["risk"]), image_index)

    def with_odds_divided_by(self, divisor: float) -> Self:
        return self._replace(risk=round(self.risk / (self.risk + divisor * (1 - self.risk)), 7))


class Scorer:
    """The lead is the title's first window, or the body's if the title gives nothing to go on."""

    def __init__(self, model: Model, post: Post, observer: Observer | None) -> None:
        windows = english_windows(post.title, post.body)
        self.has_english = bool(windows)
        self._model, self._observer = model, observer
        self._lead, *self._others = [{"ids": model.tokenize(w)} for w in windows or [""]]
        self._ending = ending_of(post.title) if windows else None
        self._context: np.ndarray | None = None

    async def lead(self) -> Score:
        outputs = await timed(self._observer, "title", self._model.infer("title", self._lead))
        self._context = outputs["context"]
        return Score.of(outputs)

    async def other_windows(self) -> list[Score]:
        """Each is another chance of a false alarm, so together they count for half of the lead.

        The title's ending counts just enough to queue a post where it alone would be flagged.
        """
        windows = [(window, 2.0 * len(self._others)) for window in self._others]
        if self._ending:
            ending = {"ids": self._model.tokenize(self._ending)}
            windows.append((ending, self._model.card.calibration.flag_to_review_odds))
        if not windows:
            return []
        outputs = await asyncio.gather(*(self._model.infer("title", ids) for ids, _ in windows))
        return [
            Score.of(each).with_odds_divided_by(divisor)
            for each, (_, divisor) in zip(outputs, windows, strict=True)
        ]

    async def with_image(self, index: int, pixels: Pixels) -> Score:
        """The lead together with one of the post's images."""
        while self._context is None:
            await self.lead()
        inputs = {"context": self._context, "pixels": pixels}
        return Score.of(
            await timed(self._observer, "image", self._model.infer("image", inputs)), index
        )

    def drop_context(self) -> None:
        """It can take hundreds of kilobytes, and thousands of posts may wait for one slow host."""
        self._context = None
