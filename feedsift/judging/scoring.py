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

    async def with_the_other_text(self, main: Score) -> Score:
        """The highest risk counts. A fragment gives the scores only if it queues the post."""
        others = await self._other_windows() + await self._ending_alone()
        best = max([main, *others], key=lambda score: score.risk)
        queues = best.risk >= self._model.card.calibration.review
        return best if queues else main._replace(risk=best.risk)

    async def _other_windows(self) -> list[Score]:
        """Each is another chance of a false alarm, so together they count for half of the lead."""
        if not self._others:
            return []
        outputs = await asyncio.gather(*(self._model.infer("title", w) for w in self._others))
        return [Score.of(each).with_odds_divided_by(2 * len(outputs)) for each in outputs]

    async def _ending_alone(self) -> list[Score]:
        """Counts only if it alone would be flagged, and then just enough to queue the post."""
        if not self._ending:
            return []
        model, calibration = self._model, self._model.card.calibration
        score = Score.of(await model.infer("title", {"ids": model.tokenize(self._ending)}))
        discounted = score.with_odds_divided_by(calibration.flag_to_review_odds)
        return [discounted] if score.risk >= calibration.flag else []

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
