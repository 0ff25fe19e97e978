"""Runs a network on posts that it was not trained on, and calibrates it from the results."""

from typing import NamedTuple

import numpy as np
import torch

from feedsift.common.terminal import say
from feedsift.errors import FeedsiftError
from feedsift.inference.calibration import Calibration, Scaling
from feedsift.models.data.corpus import NO_IMAGE, Rows
from feedsift.models.networks import Network
from feedsift.records.labels import CLASSES

from .calibrate import HeldOut, calibrate_images, calibrate_titles, class_weights
from .trainer import Trainer


class ImagePredictions(NamedTuple):
    """The logits of the same posts with their images, and without."""

    with_images: HeldOut
    title_logits: torch.Tensor


class Calibrator:
    def __init__(self, trainer: Trainer, mix: np.ndarray) -> None:
        self._trainer = trainer
        self._corpus = trainer.corpus
        self._mix = mix

    def predict_with_images(self, network: Network, rows: Rows, ordinary: Rows) -> ImagePredictions:
        """An ordinary post that has no image is shown with that of a true post."""
        corpus, true = self._corpus, CLASSES[network.spec.ways].index("true")
        photos = corpus.images[rows[corpus.labels[rows] == true]]
        if not len(photos):
            raise FeedsiftError("there are too few posts with images to hold some out")
        rows = np.concatenate([rows, ordinary])
        own = corpus.images[rows]
        images = np.where(own == NO_IMAGE, np.resize(photos, len(rows)), own)
        held = self._held_out(network, rows, images)
        return ImagePredictions(held, self._trainer.predict(network, rows))

    def for_titles(self, network: Network, validation: Rows) -> Calibration:
        held = self._held_out(
            network, np.concatenate([validation, self._corpus.ordinary_validation])
        )
        calibration = calibrate_titles(held, self._mix)
        self._report_accuracy("titles", calibration.title, held)
        return calibration

    def for_images(
        self, titles: Calibration, folds: list[ImagePredictions], *, may_skip: bool
    ) -> Calibration:
        """Adds the image graph's scaling to the calibration for titles."""
        held = HeldOut(
            torch.cat([fold.with_images.logits for fold in folds]),
            np.concatenate([fold.with_images.labels for fold in folds]),
            np.concatenate([fold.with_images.streams for fold in folds]),
        )
        title_logits = torch.cat([fold.title_logits for fold in folds])
        calibration = calibrate_images(titles, held, title_logits, self._mix, may_skip=may_skip)
        self._report_accuracy("posts with images", calibration.image, held)
        return calibration

    def _held_out(self, network: Network, rows: Rows, images: Rows | None = None) -> HeldOut:
        logits = self._trainer.predict(network, rows, images)
        return HeldOut(logits, self._corpus.labels[rows], self._corpus.streams[rows])

    def _report_accuracy(self, what: str, scaling: Scaling, held: HeldOut) -> None:
        right = scaling.scores(held.logits.numpy()).argmax(1) == held.labels
        accuracy = class_weights(held.labels, self._mix) @ right
        count = (held.labels < len(self._mix)).sum()
        say(
            f"Accuracy on {count:,} held-out {what}, weighted to the validation mix: {accuracy:.1%}"
        )
