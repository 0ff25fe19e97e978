"""`feedsift evaluate`: judges labelled and ordinary posts as the worker would, and sums up."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feedsift.common.terminal import progress_bars, warn
from feedsift.errors import FeedsiftError
from feedsift.images.sources import FolderImages
from feedsift.inference.calibration import Floats
from feedsift.inference.card import ModelCard
from feedsift.inference.engine import Engine
from feedsift.judging.in_order import judge_in_order
from feedsift.judging.judge import Judge
from feedsift.models.data.dataset import Example, fold_of, read_examples
from feedsift.models.training.calibrate import class_weights, threshold_for
from feedsift.records.labels import CLASSES
from feedsift.records.verdict import Verdict
from feedsift.settings import Settings

from .metrics import Scored


@dataclass
class Evaluation:
    model: str
    classes: tuple[str, ...]
    labelled: list[tuple[Example, Verdict]] = field(default_factory=list)
    ordinary: list[Verdict] = field(default_factory=list)
    # The share that each class should have in the figures, if not the one it has in the file.
    mix: Floats | None = None

    def scored(self) -> Scored:
        labels = np.array([example.label for example, _ in self.labelled])
        scores = np.array([[*verdict.scores.values()] for _, verdict in self.labelled])
        weights = np.ones(len(labels)) if self.mix is None else class_weights(labels, self.mix)
        return Scored(scores, labels, weights)

    def fakes(self) -> tuple[list[Verdict], Floats]:
        """The verdicts on the posts that are labelled fake, and each post's weight."""
        chosen = [i for i, (e, _) in enumerate(self.labelled) if self.classes[e.label] != "true"]
        weights = self.scored().weights[chosen] if chosen else np.zeros(0)
        return [self.labelled[i][1] for i in chosen], weights

    def summary(self, false_flags: float, false_reviews: float) -> dict[str, Any]:
        figures: dict[str, Any] = {"model": self.model}
        if self.labelled:
            scored = self.scored()
            figures |= {
                "posts": len(self.labelled),
                "images": dict(Counter(verdict.image for _, verdict in self.labelled)),
                "accuracy": scored.accuracy(),
                "accuracy_interval": scored.accuracy_interval(),
                "macro_f1": scored.macro_f1(),
                "calibration_error": scored.calibration_error(),
                "error_by_class": {
                    self.classes[label]: float(1 - scored.right[scored.labels == label].mean())
                    for label in np.unique(scored.labels)
                },
            }
        fakes, weights = self.fakes()
        if fakes:
            figures["fakes"] = _action_rates(fakes, weights)
        if self.ordinary:
            figures["ordinary"] = _action_rates(self.ordinary, None)
            for name, rate in (("flag", false_flags), ("review", false_reviews)):
                threshold = threshold_for(risks_of(self.ordinary), rate)
                choice = {"ordinary_rate": rate, "threshold": threshold}
                if fakes:
                    caught = np.average(risks_of(fakes) >= threshold, weights=weights)
                    choice["fakes_caught"] = float(caught)
                figures[f"{name}_threshold"] = choice
        return figures


def risks_of(verdicts: list[Verdict]) -> Floats:
    return np.array([verdict.risk for verdict in verdicts])


def _action_rates(verdicts: list[Verdict], weights: Floats | None) -> dict[str, float]:
    actions = np.array([verdict.action for verdict in verdicts])
    return {
        "posts": len(verdicts),
        "flag": float(np.average(actions == "flag", weights=weights)),
        "flag_or_review": float(np.average(actions != "allow", weights=weights)),
    }


async def evaluate(
    engine: Engine,
    settings: Settings,
    *,
    labelled: Path | None,
    ordinary: Path | None,
    images: Path | None,
    fold: int | None,
    mix_of: Path | None,
) -> Evaluation:
    """Fetches nothing: a post has an image only if it is in `images`."""
    card = (await engine.card()).of_kind(ModelCard)
    ways = len(card.calibration.title.bias)
    judge = Judge(
        engine, FolderImages(images, settings.image_max_bytes), settings, wait_for_engine=False
    )

    async def judged(path: Path, *, ordinary: bool) -> list[tuple[Example, Verdict]]:
        examples = list(read_examples(path, ways, images, ordinary=ordinary))
        if fold is not None and not ordinary:
            examples = [example for example in examples if fold_of(example.post.id) == fold]
        if not examples:
            raise FeedsiftError(f"{path} has no posts to evaluate")
        posts, pairs = enumerate(example.post for example in examples), []
        with progress_bars() as bars:
            bar = bars.add_task(path.name, total=len(examples))
            async for index, outcome in judge_in_order(judge, posts, settings.max_in_flight):
                if isinstance(outcome, Verdict):
                    pairs.append((examples[index], outcome))
                else:
                    warn(f"{path}, post {examples[index].post.id}: {outcome}")
                bars.advance(bar)
        return pairs

    result = Evaluation(card.full_name, CLASSES[ways])
    if mix_of:
        counts = np.bincount([e.label for e in read_examples(mix_of, ways)], minlength=ways)
        result.mix = counts / counts.sum()
    if labelled:
        result.labelled = await judged(labelled, ordinary=False)
    if ordinary:
        result.ordinary = [verdict for _, verdict in await judged(ordinary, ordinary=True)]
    return result
