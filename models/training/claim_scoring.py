"""Fits how a matcher scores claims. docs/matching.md has the command."""

import asyncio
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import typer
from torch import Tensor

from feedsift.inference.card import ClaimScoring
from feedsift.inference.shipped import claim_scoring_file
from feedsift.matching.claims import MOST_PRIOR, candidates_of, windows_for_claims
from feedsift.matching.matcher import Matcher, open_matcher
from feedsift.models.data.ordinary import ordinary_files
from feedsift.reading import read_rows
from feedsift.records.bank_entry import Entry
from feedsift.settings import load_settings
from feedsift.stack.shipped_models import prepare_matcher

# Of ordinary validation posts. It is under the promised 0.5%, since traffic varies.
_FALSE_MATCHES = 0.004
_MOST_ORDINARY = 16_000
_PRIOR_COST = 20


class Pairs(NamedTuple):
    """A row for each candidate of each post."""

    posts: Tensor
    cosines: Tensor
    overlaps: Tensor
    vectors: Tensor
    is_right: Tensor
    post_count: int


def _rows(*paths: Path) -> list[dict[str, Any]]:
    return [row for path in paths for _, row in read_rows(path) if isinstance(row, dict)]


async def _pairs(matcher: Matcher, posts: list[dict[str, Any]]) -> Pairs:
    networks, rows = await matcher.networks(), []

    async def add(number: int, text: str) -> None:
        vector, candidates = await candidates_of(text, matcher.banks, networks)
        for entry, cosine, overlap in candidates:
            rows.append(
                (number, cosine, overlap, vector, entry.id == posts[number].get("claim_id"))
            )

    texts = ((n, w) for n, post in enumerate(posts) for w in windows_for_claims([post["title"]]))
    for some in batched(texts, 512):
        await asyncio.gather(*(add(*pair) for pair in some))
    columns = [torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)]
    return Pairs(columns[0], columns[1], columns[2], columns[3].double(), columns[4], len(posts))


def _scores(pairs: Pairs, weight: Tensor, prior: Tensor) -> Tensor:
    return pairs.cosines + weight * pairs.overlaps + MOST_PRIOR * (pairs.vectors @ prior).tanh()


def _fit(repeats: Pairs, ordinary: Pairs) -> tuple[Tensor, Tensor]:
    """Each post chooses one of its candidates, or none."""
    start = (0.1, 1.0, 10.0, [0.0] * repeats.vectors.shape[1])
    fitted = [torch.tensor(value, dtype=torch.double, requires_grad=True) for value in start]
    weight, threshold, sharpness, prior = fitted
    optimizer = torch.optim.LBFGS(fitted, max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        total = prior.square().sum() / _PRIOR_COST
        for pairs in (repeats, ordinary):
            odds = (sharpness * (_scores(pairs, weight, prior) - threshold)).exp()
            every, right = (
                torch.zeros(pairs.post_count).double().index_add(0, pairs.posts, each)
                for each in (odds, odds * pairs.is_right)
            )
            counts = right > 0 if pairs is repeats else right == 0
            total = total + every.log1p()[counts].sum() - right[right > 0].log().sum()
        total.backward()
        return total

    optimizer.step(objective)
    return weight.detach(), prior.detach()


async def _measure(bank: Path, *groups: list[dict[str, Any]]) -> list[Pairs]:
    settings = load_settings(engine="local")
    prepare_matcher(settings)
    async with open_matcher(settings) as matcher:
        await matcher.add(Entry(bank="bank", **row) for row in _rows(bank))
        return [await _pairs(matcher, posts) for posts in groups]


def main(bank: Path, repeats: Path, ordinary: Path) -> None:
    """`repeats` has posts with the `claim_id` that covers them. `ordinary` is as for `train`."""
    everyday = _rows(*ordinary_files([ordinary], "train"))
    everyday = everyday[:: -(-len(everyday) // _MOST_ORDINARY)]
    validation = _rows(*ordinary_files([ordinary], "validate"))
    positive, negative, held = asyncio.run(_measure(bank, _rows(repeats), everyday, validation))
    weight, prior = _fit(positive, negative)
    best = torch.zeros(held.post_count).double()
    best = best.scatter_reduce(0, held.posts, _scores(held, weight, prior), "amax")
    scoring = ClaimScoring(
        overlap_weight=round(weight.item(), 4),
        threshold=round(best.quantile(1 - _FALSE_MATCHES).item(), 4),
        prior=prior.numpy().round(3).tolist(),
    )
    claim_scoring_file(load_settings().matcher or "").write_text(scoring.model_dump_json() + "\n")


if __name__ == "__main__":
    typer.run(main)
