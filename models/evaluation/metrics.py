"""How good a set of verdicts is. Every figure takes a weight for each post."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feedsift.inference.calibration import Floats

_BINS = 15
_RESAMPLES = 1000


@dataclass(frozen=True)
class Scored:
    scores: Floats
    labels: NDArray[np.int64]
    weights: Floats

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.scores.argmax(1) == self.labels

    def accuracy(self) -> float:
        return float(np.average(self.right, weights=self.weights))

    def accuracy_interval(self) -> tuple[float, float]:
        """The 95% bootstrap interval.

        Each class is resampled on its own, since a few posts of a rare class can carry much weight.
        """
        random, draws = np.random.default_rng(0), np.zeros(_RESAMPLES)
        for label in np.unique(self.labels):
            chosen = self.labels == label
            count, share = chosen.sum(), self.weights[chosen].sum() / self.weights.sum()
            draws += share * random.binomial(count, self.right[chosen].mean(), _RESAMPLES) / count
        low, high = np.quantile(draws, [0.025, 0.975])
        return float(low), float(high)

    def confusion(self) -> Floats:
        """Rows are the labels and columns the predictions."""
        matrix = np.zeros((self.scores.shape[1],) * 2)
        np.add.at(matrix, (self.labels, self.scores.argmax(1)), self.weights)
        return matrix

    def macro_f1(self) -> float:
        matrix = self.confusion()
        totals = matrix.sum(0) + matrix.sum(1)
        return float(np.mean(2 * matrix.diagonal()[totals > 0] / totals[totals > 0]))

    def reliability(self) -> tuple[Floats, Floats, Floats]:
        """For each bin of the top score that has posts: its weight, mean score and accuracy."""
        top = self.scores.max(1)
        bins = np.minimum((top * _BINS).astype(int), _BINS - 1)
        weight, score, right = (np.bincount(bins, self.weights * v) for v in (1, top, self.right))
        used = weight > 0
        return weight[used].astype(float), score[used] / weight[used], right[used] / weight[used]

    def calibration_error(self) -> float:
        weight, score, right = self.reliability()
        return float(np.average(np.abs(score - right), weights=weight))
