"""Fits the calibration and thresholds, from logits on posts that were not trained on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from feedsift.inference.calibration import Calibration, Floats, Scaling, fake_columns
from feedsift.records.labels import CLASSES

# `risk` is a probability on a stream with this share of fakes.
FAKE_SHARE = 0.05
_LABELLED_TRUE_SHARE = 0.05
# Shares of ordinary posts. They are under the promised 0.5% and 3%, since traffic varies.
FALSE_FLAGS = 0.003
FALSE_REVIEWS = 0.022
NEVER_DECISIVE = 1.0
_DECISIVE_CHOICES = (0.9, 0.95, 0.98)
_ACCURACY_TO_SPARE = 0.003


class HeldOut(NamedTuple):
    """Logits and labels. Ordinary posts have the label after the last class."""

    logits: Tensor
    labels: NDArray[np.int64]
    # Ordinary posts with the same number here are one kind of traffic.
    streams: NDArray[np.int64]

    def innocent_streams(self, ways: int) -> list[NDArray[np.bool_]]:
        """Selects each kind of ordinary traffic, or else the true posts."""
        innocent = _innocent(self.labels, ways)
        return [innocent & (self.streams == stream) for stream in np.unique(self.streams[innocent])]


def calibrate_titles(held: HeldOut, mix: Floats) -> Calibration:
    """Fits the title graph's scaling and the thresholds. `mix` is each class's share.

    The thresholds hold for every kind of ordinary traffic.
    """
    scaling = _fit_scaling(held, mix)
    risks = scaling.risk(held.logits.numpy())
    innocent = [risks[stream] for stream in held.innocent_streams(len(mix))]
    return Calibration(
        title=scaling,
        image=scaling,
        decisive=NEVER_DECISIVE,
        review=max(threshold_for(stream, FALSE_REVIEWS) for stream in innocent),
        flag=max(threshold_for(stream, FALSE_FLAGS) for stream in innocent),
    )


def calibrate_images(
    titles: Calibration, held: HeldOut, title_logits: Tensor, mix: Floats, *, may_skip: bool
) -> Calibration:
    """Fits the image graph's scaling, and keeps the thresholds.

    `title_logits` are those of the same posts without their images.
    """
    scaling, ways = _fit_scaling(held, mix), len(mix)
    with_image, without = held.logits.numpy(), title_logits.numpy()
    title_scores = titles.title.scores(without)
    weights = class_weights(held.labels, mix)

    def accuracy(decisive: float) -> float:
        skipped = title_scores.max(1, keepdims=True) > decisive
        scores = np.where(skipped, title_scores, scaling.scores(with_image))
        return float(weights @ (scores.argmax(1) == held.labels))

    enough = accuracy(NEVER_DECISIVE) - _ACCURACY_TO_SPARE
    choices = (c for c in _DECISIVE_CHOICES if may_skip and accuracy(c) >= enough)
    decisive = next(choices, NEVER_DECISIVE)

    # An image may not bring more false accusations than titles alone do.
    streams = held.innocent_streams(ways)
    skipped = title_scores.max(1) > decisive
    for _ in range(200):
        risks = np.where(skipped, titles.title.risk(without), scaling.risk(with_image))
        # A post that its title settles stays as it is, however far the image's risk is lowered.
        if all(
            np.mean(risks[s] >= limit) <= max(rate, np.mean(risks[s] * skipped[s] >= limit))
            for s in streams
            for limit, rate in ((titles.flag, FALSE_FLAGS), (titles.review, FALSE_REVIEWS))
        ):
            break
        for column in fake_columns(ways):
            scaling.risk_bias[column] -= 0.02
    return titles.model_copy(update={"image": scaling, "decisive": decisive})


def threshold_for(innocent_risks: Floats, rate: float) -> float:
    """The lowest threshold that at most `rate` of these risks reach."""
    ranked = np.sort(innocent_risks)[::-1]
    return min(1.0, float(ranked[min(int(rate * len(ranked)), len(ranked) - 1)]) + 1e-7)


def class_weights(labels: NDArray[np.int64], shares: Floats) -> Floats:
    """A weight for each post, summing to 1, that gives each class its share."""
    counts = np.bincount(labels, minlength=len(shares))
    weights: Floats = (np.pad(shares, (0, len(counts) - len(shares))) / counts.clip(1))[labels]
    return weights / weights.sum()


def _innocent(labels: NDArray[np.int64], ways: int) -> NDArray[np.bool_]:
    innocent = ways if (labels == ways).any() else CLASSES[ways].index("true")
    return labels == innocent


def _fit_scaling(held: HeldOut, mix: Floats) -> Scaling:
    ways, logits, labels = len(mix), held.logits.double(), torch.from_numpy(held.labels)
    fakes = fake_columns(ways)
    others = [column for column in range(logits.shape[1]) if column not in fakes]
    stream = np.zeros(ways + 1)
    stream[fakes] = FAKE_SHARE * mix[fakes] / mix[fakes].sum()
    stream[others[0]] = _LABELLED_TRUE_SHARE
    stream[held.labels[_innocent(held.labels, ways)][0]] += 1 - stream.sum()
    is_fake = torch.from_numpy(np.isin(held.labels, fakes)).double()

    def class_loss(scaled: Tensor) -> Tensor:
        return cross_entropy(scaled, labels.clamp(max=ways - 1), reduction="none")

    def risk_loss(scaled: Tensor) -> Tensor:
        odds = scaled[:, fakes].logsumexp(1) - scaled[:, others].logsumexp(1)
        return binary_cross_entropy_with_logits(odds, is_fake, reduction="none")

    scale, bias = _fit(logits[:, :ways], class_loss, class_weights(held.labels, mix), spread=0.3)
    risk_scale, risk_bias = _fit(logits, risk_loss, class_weights(held.labels, stream), spread=2)
    return Scaling(scale=scale, bias=bias, risk_scale=risk_scale, risk_bias=risk_bias)


def _fit(
    logits: Tensor, loss: Callable[[Tensor], Tensor], weights: Floats, spread: float
) -> tuple[float, list[float]]:
    """A temperature and a bias for each class. `spread` is a prior, which rare classes need."""
    fitted = torch.zeros(1 + logits.shape[1], dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([fitted], max_iter=200, line_search_fn="strong_wolfe")
    effective_posts = 1 / float(np.square(weights).sum())

    def objective() -> Tensor:
        optimizer.zero_grad()
        misfit = loss(logits * fitted[0].exp() + fitted[1:]) @ torch.from_numpy(weights)
        total = effective_posts * misfit + (fitted / spread).square().sum() / 2
        total.backward()
        return total

    optimizer.step(objective)
    return fitted[0].exp().item(), fitted[1:].tolist()
