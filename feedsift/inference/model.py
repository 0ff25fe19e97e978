"""One version of a classifier."""

from collections.abc import Callable

import numpy as np

from feedsift.common.observing import Observer
from feedsift.model_repo.backend.splitting import Tensors
from feedsift.text.tokenizing import TitleTokenizer

from .card import Card, ModelCard, Part
from .collating import Collator, SameShapeCollator, TitleCollator
from .engine import Engine
from .graphs import Graphs


class Model(Graphs[ModelCard]):
    """Its outputs also have the calibrated `scores` and `risk`."""

    def __init__(
        self,
        engine: Engine,
        card: Card,
        batch_size: int,
        observer: Observer | None = None,
        posts_in_flight: Callable[[], int] = lambda: 0,
    ) -> None:
        card = card.of_kind(ModelCard)
        self.tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
        blank: Tensors = {
            "context": np.ones(card.context_shape, np.float32),
            "pixels": np.zeros(card.shapes("image")["pixels"], np.uint8),
        }
        collators: dict[Part, Collator] = {
            "title": TitleCollator(self.tokenize),
            "image": SameShapeCollator(blank),
        }
        super().__init__(engine, card, collators, batch_size, observer, posts_in_flight)

    def _derived(self, part: Part, outputs: Tensors) -> Tensors:
        scaling, logits = getattr(self.card.calibration, part), outputs["logits"]
        return {"scores": scaling.scores(logits).round(7), "risk": scaling.risk(logits).round(7)}
