"""Teaches SigLIP to see in a small picture what it sees in a full-size one. No label is used.

There are few pictures, so each step shows new crops, blends and collages of them.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import affine_grid, cosine_similarity, grid_sample, interpolate
from transformers import get_cosine_schedule_with_warmup

from feedsift.common.terminal import progress_bars, say
from feedsift.models.data.corpus import sample
from feedsift.models.data.renditions import load_rendition
from feedsift.models.networks import FusionNetwork
from feedsift.models.networks.image_encoder import ImageEncoder
from feedsift.models.spec import Schedule

_MOST_PICTURES = 8000
_SOURCE_SIZE = 320
_LEARNING_RATE = 6e-4
# How much the grid's cells count beside the pooled vector.
_CELL_WEIGHT = 0.5


class _Encoded(NamedTuple):
    vectors: Tensor
    cells: Tensor


def distil_image_encoder(
    network: FusionNetwork, paths: list[str], schedule: Schedule, accelerator: Accelerator
) -> None:
    student, device = network.image_encoder, accelerator.device
    assert student
    steps = schedule.distil_steps
    full_size = network.spec.model_copy(update={"image_size": None, "image_adapter_rank": 0})
    teacher = ImageEncoder(full_size, "pooled").to(device)
    sharp, coarse = _load(paths).to(device)
    trained = [student.get_parameter(name).requires_grad_() for name in sorted(student.adapted)]
    optimizer = torch.optim.AdamW(trained, _LEARNING_RATE, weight_decay=0, fused=True)
    rates = get_cosine_schedule_with_warmup(optimizer, steps // 20, steps)
    say(f"Distilling the image encoder on {len(sharp):,} pictures")
    centre = torch.zeros(student.width, device=device)
    with progress_bars() as bars:
        for step in bars.track(range(steps), description="Distilling"):
            rows = torch.randint(len(sharp), (schedule.batch_size,), device=device)
            # Half of the student's pictures are compressed, so that it learns to ignore that.
            seen = torch.where(_chance(rows, 0.5), coarse[rows], sharp[rows])
            both = _varied(torch.cat([sharp[rows], seen], 1).float())
            with accelerator.autocast():
                with torch.no_grad():
                    wanted = _encode(teacher, both[:, :3])
                found = _encode(student, both[:, 3:])
            centre += (wanted.vectors.mean(0) - centre) / (step + 1)
            _loss(found, wanted, centre).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            rates.step()
    student.requires_grad_(False)


def _load(paths: list[str]) -> Tensor:
    """[sharp and coarse, pictures, colours, rows, columns]"""
    paths = [paths[n] for n in sample(np.arange(len(paths)), _MOST_PICTURES)]
    with ThreadPoolExecutor() as readers:
        views = [
            readers.map(partial(load_rendition, size=_SOURCE_SIZE, view=view), paths)
            for view in (0, 1)
        ]
        pixels = np.array([[each for each in view if each is not None] for view in views])
    return torch.from_numpy(pixels).permute(0, 1, 4, 2, 3)


def _chance(batch: Tensor, share: float) -> Tensor:
    return _uniform(batch, 0, 1) < share


def _uniform(batch: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(batch), channels, 1, 1, device=batch.device).uniform_(low, high)


def _varied(pictures: Tensor) -> Tensor:
    """Changes the teacher's three channels and the student's three alike."""
    count, _, size, _ = pictures.shape
    sides = torch.where(_chance(pictures, 0.25), 1, _uniform(pictures, 0.45, 1, 2))[..., 0]
    shifts = (1 - sides) * _uniform(pictures, -1, 1, 2)[..., 0]
    sides[:, 0] *= torch.where(_chance(pictures, 0.25), -1, 1)[:, 0, 0]
    crops = torch.cat([sides * torch.eye(2, device=pictures.device), shifts], 2)
    pictures = grid_sample(
        pictures,
        affine_grid(crops, [*pictures.shape], align_corners=False),
        padding_mode="border",
        align_corners=False,
    )
    tints = torch.where(_chance(pictures, 0.4), _uniform(pictures, 0.65, 1.25, 3), 1)
    pictures = (pictures * tints.repeat(1, 2, 1, 1)).clamp(0, 255)
    greys = pictures.view(count, 2, 3, size, size).mean(2).repeat_interleave(3, 1)
    pictures = torch.where(_chance(pictures, 0.06), greys, pictures)
    places = torch.linspace(0, 1, size, device=pictures.device)
    inside = (places - _uniform(pictures, 0, 1, 2)).abs() < _uniform(pictures, 0.2, 0.5, 2)
    box = inside[:, :1] & inside[:, 1:].transpose(2, 3) & _chance(pictures, 0.25)
    blend = _chance(pictures, 0.2) * _uniform(pictures, 0, 0.5)
    return pictures.lerp(pictures.roll(1, 0), torch.where(box, 1, blend))


def _encode(encoder: ImageEncoder, pictures: Tensor) -> _Encoded:
    small = interpolate(pictures, encoder.size, mode="bicubic", antialias=True).clamp(0, 255)
    grid = encoder.grid(small.permute(0, 2, 3, 1))
    side = math.isqrt(grid.shape[1])
    cells = grid.float().transpose(1, 2).unflatten(2, (side, side))
    return _Encoded(encoder.features(grid, None)[:, 0].float(), cells)


def _loss(found: _Encoded, wanted: _Encoded, centre: Tensor) -> Tensor:
    """All pictures share the `centre` of their vectors, and only the rest tells them apart."""
    of_vectors = cosine_similarity(found.vectors - centre, wanted.vectors - centre)
    cells = interpolate(wanted.cells, found.cells.shape[2:], mode="bilinear", antialias=True)
    return -of_vectors.mean() - _CELL_WEIGHT * cosine_similarity(found.cells, cells).mean()
