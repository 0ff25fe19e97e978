"""Fits the default model's fusion. The problem is convex, so there is no schedule to choose."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from feedsift.inference.calibration import Floats
from feedsift.models.data.corpus import Batch, Corpus, Rows, sample
from feedsift.models.networks import FusionNetwork
from feedsift.models.networks.blocks import mean_token
from feedsift.models.networks.probe import MAX_PROMPTS, Probe

from .distillation import Distilled

# Enough for a linear model, and it keeps memory flat.
_MAX_ROWS = 30_000
_PROMPT_SHARPNESS = 100
# The prior on the probe's weights, which are those of a unit vector. Chosen by cross-validation.
_PROBE_SPREAD = 2.0
# The cost of giving two renditions of one image different logits.
_INSTABILITY_COST = 0.03


def fit_probe(
    network: FusionNetwork, corpus: Corpus, rows: Rows, mix: Floats, distilled: Distilled | None
) -> None:
    probe = network.probe
    assert probe
    rows = sample(rows, _MAX_ROWS)
    with torch.no_grad():
        states, views = _inputs(network, corpus, rows)
        probe.centre.copy_(probe.picture(views[0]).mean(0))
        if distilled:
            _load_distilled(probe, distilled)
        title_logits = network.classify(states, None)[:, : len(mix)].cpu()
        features = torch.stack([probe.features(states, view) for view in views]).cpu()
    weight, bias = _fit(
        features, title_logits, torch.from_numpy(corpus.labels[rows]), torch.tensor(mix).float()
    )
    probe.linear.load_state_dict({"weight": weight, "bias": bias})


def _inputs(network: FusionNetwork, corpus: Corpus, rows: Rows) -> tuple[Tensor, list[Tensor]]:
    device = network.title_encoder.embeddings.word_embeddings.weight.device
    chunks = np.array_split(rows, -(-len(rows) // 256))
    titles = (network.encode_title(corpus.tensors(Batch(some), device)[0]) for some in chunks)
    states = [mean_token(each)[:, None] for each in titles]
    views = [
        torch.cat([file.read(image, 1) for image in corpus.images[rows]])
        for file in corpus.image_views
    ]
    return torch.cat(states), [view.to(device) for view in views]


def _load_distilled(probe: Probe, distilled: Distilled) -> None:
    probe.as_caption.load_state_dict({"weight": distilled.weight, "bias": distilled.bias})
    if len(distilled.prompts) == probe.linear.out_features:
        weights = probe.prompts.weight.view(len(distilled.prompts), MAX_PROMPTS, -1)
        biases = probe.prompts.bias.view(len(distilled.prompts), MAX_PROMPTS).fill_(-1e4)
        for label, prompts in enumerate(distilled.prompts):
            weights[label, : len(prompts)] = _PROMPT_SHARPNESS * prompts
            biases[label, : len(prompts)] = (
                _PROMPT_SHARPNESS * prompts @ probe.centre.cpu() - math.log(len(prompts))
            )


def _fit(
    features: Tensor, title_logits: Tensor, labels: Tensor, mix: Tensor
) -> tuple[Tensor, Tensor]:
    """`features` is [views, posts, features]. Gives the layer whose output corrects the title's."""
    classes, means = len(mix), features[0].mean(0)
    picture, by_prompts, likeness = (features - means).split(
        [features.shape[2] - classes - 1, classes, 1], 2
    )
    likeness_spread = likeness.std().clamp(min=1e-3)
    # Rare classes get half of the weight (in logarithm) that would bring them to their share.
    counts = labels.bincount(minlength=classes).clamp(min=1e-3)
    boost = (mix / counts).sqrt()
    weights = boost[labels] / boost[labels].mean()
    shift = (counts * boost / (counts * boost).sum() / mix).log()

    probe, of_likeness, bias = (
        torch.zeros(classes, picture.shape[2]),
        torch.zeros(classes),
        torch.zeros(classes),
    )
    of_prompts, log_trust_in_title = torch.zeros(()), torch.zeros(())
    fitted = [
        p.requires_grad_() for p in (probe, of_likeness, bias, of_prompts, log_trust_in_title)
    ]
    optimizer = torch.optim.LBFGS(fitted, max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        evidence = picture @ (_PROBE_SPREAD * probe).T + of_prompts * by_prompts
        evidence = evidence + of_likeness * likeness / likeness_spread + bias
        logits = log_trust_in_title.exp() * title_logits + evidence + shift
        misfit = (
            torch.stack([cross_entropy(view, labels, reduction="none") for view in logits]).mean(0)
            @ weights
        )
        instability = _INSTABILITY_COST * (evidence - evidence[0]).square().sum()
        total = misfit + (instability + sum(p.square().sum() for p in fitted)) / 2
        total.backward()
        return total

    optimizer.step(objective)
    with torch.no_grad():
        parts = [
            _PROBE_SPREAD * probe,
            of_prompts * torch.eye(classes),
            (of_likeness / likeness_spread)[:, None],
        ]
        weight = torch.cat(parts, 1)
        # The title's logits enter unscaled, and the calibration scales the sum.
        return weight / log_trust_in_title.exp(), (bias - weight @ means) / log_trust_in_title.exp()
