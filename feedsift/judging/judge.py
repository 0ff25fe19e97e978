"""From one post to its verdict. The worker and `classify` share this, so they agree."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from feedsift.common.observing import Observer
from feedsift.common.retrying import until_available
from feedsift.errors import Unavailable
from feedsift.images.decoder import Decoder
from feedsift.images.sources import ImageSource, UploadedImage
from feedsift.inference.engine import Engine
from feedsift.inference.model import Model
from feedsift.records.labels import CLASSES, UNSURE
from feedsift.records.post import Post
from feedsift.records.verdict import ImageStatus, JudgedPost, Revision, Verdict
from feedsift.settings import Settings

from .image_wait import Parking
from .pictures import PictureLoader
from .scoring import Scorer
from .thresholds import ThresholdPolicy

_LOOK_FOR_NEW_VERSION_SECONDS = 5


class Judge:
    """Gives posts their verdicts. Call `judge` for many at once, so that they are batched.

    The riskiest image or window of text counts. If no image can be used, the verdict is from the
    text alone, and says why. If the engine is down, `judge` waits for it with `wait_for_engine`,
    and otherwise raises `Unavailable`. It raises `InferenceFailed` only if the post is the cause.
    """

    def __init__(
        self,
        engine: Engine,
        images: ImageSource,
        settings: Settings,
        *,
        wait_for_engine: bool,
        observer: Observer | None = None,
        decoder: Decoder | None = None,
        parking: Parking | None = None,
    ) -> None:
        self._parking = parking
        self._observer = observer
        self._engine = engine
        self._settings = settings
        self._wait_for_engine = wait_for_engine
        self._loaded: tuple[Model, ThresholdPolicy] | None = None
        self._judging = 0
        self._checked_at = -np.inf
        self._checking = asyncio.Lock()
        self.decoder = decoder or Decoder()
        self._pictures = PictureLoader(images, self.decoder, parking, observer)

    async def judge(self, post: Post, revision: Revision, upload: bytes | None = None) -> Verdict:
        """An `upload` takes the place of the post's own image."""
        while True:
            model, policy = await self.ready()
            self._judging += 1
            try:
                return await self._judge(post, revision, upload, model, policy)
            except Unavailable:
                if not self._wait_for_engine:
                    raise
                self._checked_at = -np.inf
                await asyncio.sleep(0.2)
            finally:
                self._judging -= 1

    async def ready(self) -> tuple[Model, ThresholdPolicy]:
        """The model to use now, with its thresholds. It looks for a new version every 5 s.

        While one caller looks, the others go on with the current model, unless that has failed.
        """
        if self._loaded and self._checking.locked() and self._checked_at > -np.inf:
            return self._loaded
        async with self._checking:
            if time.monotonic() - self._checked_at > _LOOK_FOR_NEW_VERSION_SECONDS:
                await (until_available(self._load) if self._wait_for_engine else self._load())
                self._checked_at = time.monotonic()
        assert self._loaded is not None
        return self._loaded

    async def _load(self) -> None:
        card = await self._engine.card()
        changed = self._loaded is None or self._loaded[0].card.full_name != card.full_name
        if self._loaded is None or changed:
            model = Model(
                self._engine, card, self._settings.batch_size, self._observer, self._posts_in_flight
            )
            self._loaded = model, ThresholdPolicy(self._settings, card.calibration)
        if self._wait_for_engine and (changed or self._checked_at == -np.inf):
            # Otherwise every post would fetch its image again and again while a graph is down.
            self._checked_at = -np.inf
            for part in card.parts:
                await self._loaded[0].check(part)

    async def _judge(
        self,
        post: Post,
        revision: Revision,
        upload: bytes | None,
        model: Model,
        policy: ThresholdPolicy,
    ) -> Verdict:
        pictures = self._pictures
        if upload is not None:
            pictures = replace(pictures, source=UploadedImage(upload))
        scorer, size = Scorer(model, post, self._observer), model.card.image_size
        candidates = [await scorer.lead()]
        statuses: list[ImageStatus] = ["not_needed"] * pictures.count(post)
        decisive = (
            scorer.has_english and max(candidates[0].scores) > model.card.calibration.decisive
        )
        if statuses and size and not decisive:
            loaded = await pictures.load(post, size, scorer.drop_context)
            statuses = [each if isinstance(each, str) else "used" for each in loaded]
            candidates = [
                await scorer.with_image(index, pixels)
                for index, pixels in enumerate(loaded)
                if not isinstance(pixels, str)
            ] or candidates
        best = max(candidates + await scorer.other_windows(), key=lambda score: score.risk)
        scores = dict(zip(CLASSES[len(best.scores)], best.scores, strict=True))
        action, label = policy.decide(scores, best.risk, post.subreddit)
        if not scorer.has_english and "used" not in statuses:
            action, label = "allow", UNSURE
        return Verdict(
            id=post.id,
            revision=revision,
            model=model.card.full_name,
            decided_at=datetime.now(UTC),
            post=JudgedPost.model_validate(post),
            scores=scores,
            risk=best.risk,
            action=action,
            label=label,
            image="used" if "used" in statuses else next(iter(statuses), "none"),
            image_statuses=tuple(statuses),
            image_index=best.image_index,
        )

    def _posts_in_flight(self) -> int:
        return self._judging - len(self._parking or ())
