"""From a network's logits to scores and risk. Fitted after training, applied by every judge."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from feedsift.records.labels import CLASSES

Floats = NDArray[np.floating]


class Scaling(BaseModel):
    """Turns one graph's logits into probabilities. Each row is a post.

    If the model has a class for ordinary posts, it is the last column. `scores` leave it out.
    """

    scale: float = 1.0
    bias: list[float]
    risk_scale: float = 1.0
    risk_bias: list[float]

    def scores(self, logits: Floats) -> Floats:
        return softmax(logits[:, : len(self.bias)] * self.scale + self.bias)

    def risk(self, logits: Floats) -> Floats:
        shares = softmax(logits * self.risk_scale + self.risk_bias)
        risk: Floats = shares[:, fake_columns(len(self.bias))].sum(1)
        return risk


class Calibration(BaseModel):
    title: Scaling
    image: Scaling
    # The image is not looked at when a title's top score is above this.
    decisive: float
    review: float
    flag: float

    @property
    def flag_to_review_odds(self) -> float:
        """How many times higher the odds are at the `flag` threshold than at `review`."""
        flag, review = np.clip([self.flag, self.review], 1e-6, 1 - 1e-6)
        return float(flag / (1 - flag) * (1 - review) / review)


def fake_columns(ways: int) -> list[int]:
    return [column for column, name in enumerate(CLASSES[ways]) if name != "true"]


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
    shares: Floats = powers / powers.sum(1, keepdims=True)
    return shares
