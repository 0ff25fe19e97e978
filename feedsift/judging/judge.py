"""From one post to its verdict. The worker and `classify` share this, so they agree."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from feedsift.common.observing import Observer
from feedsift.common.retrying import until_available
from feedsift.errors import ImageProblem, Unavailable
from feedsift.images.decoder import Decoder
from feedsift.images.sources import ImageSource, UploadedImage
from feedsift.inference.card import ModelCard
from feedsift.inference.engine import Engine
from feedsift.inference.model import Model
from feedsift.matching.copies import group_of
from feedsift.matching.matcher import Matcher
from feedsift.records.labels import CLASSES, UNSURE
from feedsift.records.match import Match
from feedsift.records.post import Post
from feedsift.records.verdict import ImageStatus, JudgedPost, Revision, Verdict, with_matches
from feedsift.settings import Settings

from .image_wait import Parking
from .pictures import Picture, PictureLoader
from .rules import Rules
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
        matcher: Matcher | None = None,
        rules: Rules | None = None,
    ) -> None:
        self._rules = rules
        self._matcher = matcher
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
            if self._matcher and not self._matcher.loaded.is_set():
                await self._matcher.loaded.wait()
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
        is_another_looking = self._checking.locked() and self._checked_at > -np.inf
        if self._loaded and (is_another_looking or not self._is_due_to_look()):
            return self._loaded
        async with self._checking:
            if self._is_due_to_look():
                await (until_available(self._load) if self._wait_for_engine else self._load())
                self._checked_at = time.monotonic()
        assert self._loaded is not None
        return self._loaded

    def _is_due_to_look(self) -> bool:
        return time.monotonic() - self._checked_at > _LOOK_FOR_NEW_VERSION_SECONDS

    async def _load(self) -> None:
        card = (await self._engine.card()).of_kind(ModelCard)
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
        loader, matcher = self._pictures, self._matcher
        if upload is not None:
            loader = replace(loader, source=UploadedImage(upload))
        scorer, decisive = Scorer(model, post, self._observer), model.card.calibration.decisive
        lead = await scorer.lead()
        size = None if scorer.has_english and max(lead.scores) > decisive else model.card.image_size
        pictures: Sequence[Picture | ImageProblem] = [Picture(None, None)] * loader.count(post)
        for_matching = bool(pictures and matcher and matcher.wants_pictures(post))
        if pictures and (size or for_matching):
            pictures = await loader.load(post, size, scorer.drop_context, for_matching=for_matching)
        statuses = tuple(map(_status, pictures))
        candidates = [
            await scorer.with_image(index, picture.pixels)
            for index, picture in enumerate(pictures)
            if isinstance(picture, Picture) and picture.pixels is not None
        ] or [lead]
        best = await scorer.with_the_other_text(max(candidates, key=lambda score: score.risk))
        scores = dict(zip(CLASSES[len(best.scores)], best.scores, strict=True))
        action, label = policy.decide(scores, best.risk, post.subreddit)
        if not scorer.has_english and "used" not in statuses:
            action, label = "allow", UNSURE
        matches: tuple[Match, ...] = ()
        if matcher:
            jpegs = [picture.jpeg if isinstance(picture, Picture) else None for picture in pictures]
            matches = await matcher.find(post, jpegs, self._observer)
        is_accused = action != "allow" or any(match.accuses for match in matches)
        verdict = Verdict(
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
            image_statuses=statuses,
            image_index=best.image_index,
            group=group_of(post, matches) if is_accused else None,
        )
        verdict = with_matches(verdict, matches) if matches else verdict
        return self._rules.apply(verdict) if self._rules else verdict

    def _posts_in_flight(self) -> int:
        return self._judging - len(self._parking or ())


def _status(picture: Picture | ImageProblem) -> ImageStatus:
    if isinstance(picture, str):
        return picture
    return "not_needed" if picture.pixels is None else "used"
