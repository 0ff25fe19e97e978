"""From one post to its verdict. The worker and `classify` share this, so they agree."""

import asyncio
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np

from feedsift.common.observing import Observer, timed
from feedsift.common.retrying import until_available
from feedsift.errors import Unavailable, UnusableImage
from feedsift.images.decoder import Decoder
from feedsift.images.sources import ImageSource
from feedsift.inference.engine import Engine
from feedsift.inference.model import Model
from feedsift.model_repo.backend.splitting import Tensors
from feedsift.records.labels import CLASSES
from feedsift.records.post import Post
from feedsift.records.verdict import ImageStatus, JudgedPost, Revision, Verdict
from feedsift.settings import Settings
from feedsift.text.language import is_english

from .image_wait import ImageWait, Parking
from .thresholds import ThresholdPolicy

_LOOK_FOR_NEW_VERSION_SECONDS = 5


class Judge:
    """Gives posts their verdicts. Call `judge` for many at once, so that they are batched.

    An image that cannot be used gives a verdict from the title alone, which says why. If the engine
    is down, `judge` waits for it with `wait_for_engine`, and otherwise raises `Unavailable`. It
    raises `InferenceFailed` only if the post itself is the cause.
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
        self._images = images
        self._settings = settings
        self._wait_for_engine = wait_for_engine
        self._loaded: tuple[Model, ThresholdPolicy] | None = None
        self._judging = 0
        self._checked_at = -np.inf
        self._checking = asyncio.Lock()
        self.decoder = decoder or Decoder()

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
        # The model's answer to another language would be noise, so it gets an empty title.
        english = is_english(post.title)
        title = _TitleResult(model, post.title if english else "", self._observer)
        scores, risk = await title.score()
        decisive = english and max(scores) > model.card.calibration.decisive
        image: ImageStatus
        if upload is None and not self._images.has_image(post):
            image = "none"
        elif decisive or model.card.image_size is None:
            image = "not_needed"
        else:
            try:
                pixels = await self._pixels(post, upload, model.card.image_size, title)
            except UnusableImage as error:
                image = error.problem
            else:
                inputs = {"context": await title.context(), "pixels": pixels}
                outputs = await timed(self._observer, "image", model.infer("image", inputs))
                scores, risk, image = outputs["scores"].tolist(), float(outputs["risk"]), "used"
        by_class = dict(zip(CLASSES[len(scores)], scores, strict=True))
        action, label = policy.decide(by_class, risk, post.subreddit)
        if not english and image != "used":
            action, label = "allow", "unsure"
        return Verdict(
            id=post.id,
            revision=revision,
            model=model.card.full_name,
            decided_at=datetime.now(UTC),
            post=JudgedPost.model_validate(post),
            scores=by_class,
            risk=risk,
            action=action,
            label=label,
            image=image,
        )

    async def _pixels(
        self, post: Post, upload: bytes | None, size: int, title: "_TitleResult"
    ) -> np.ndarray:
        with ExitStack() as in_use:
            data = upload
            if data is None:
                if self._parking is None:
                    reading = self._images.read(post, in_use)
                else:
                    wait = ImageWait(self._images, post, self._parking, title.drop_context)
                    reading = wait.read(in_use)
                data = await timed(self._observer, "fetch", reading)
            return await timed(self._observer, "decode", self.decoder.prepare(data, size))

    def _posts_in_flight(self) -> int:
        return self._judging - len(self._parking or ())


class _TitleResult:
    """The title graph's answer for one post."""

    def __init__(self, model: Model, title: str, observer: Observer | None) -> None:
        self._model = model
        self._inputs: Tensors = {"ids": model.tokenize(title)}
        self._observer = observer
        self._context: np.ndarray | None = None

    async def score(self) -> tuple[list[float], float]:
        """The scores and the risk, from the title alone."""
        outputs = await timed(self._observer, "title", self._model.infer("title", self._inputs))
        self._context = outputs["context"]
        return outputs["scores"].tolist(), float(outputs["risk"])

    async def context(self) -> np.ndarray:
        """What the image graph needs of the title. If it was dropped, it is computed again."""
        while self._context is None:
            await self.score()
        return self._context

    def drop_context(self) -> None:
        """It can take hundreds of kilobytes, and thousands of posts may wait for one slow host."""
        self._context = None
