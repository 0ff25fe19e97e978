"""Draws explanations side by side."""

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle
from PIL.Image import Image

from .attribution import Explanation

_WORD_MAPS = 4
_BOXES = 4


def draw(explanations: list[Explanation], title: str, picture: Image, path: Path) -> None:
    figure = Figure((9 * len(explanations), 7), layout="constrained")
    figure.suptitle(title[:120], fontsize=15, parse_math=False)
    panels = figure.subfigures(1, len(explanations), squeeze=False, wspace=0.05)[0]
    for panel, explanation in zip(panels, explanations, strict=True):
        _draw_one(panel, explanation, picture)
    figure.savefig(path, dpi=110)


def _draw_one(panel: SubFigure, found: Explanation, picture: Image) -> None:
    ranked = sorted(found.scores.items(), key=lambda item: -item[1])[:2]
    answer = ", ".join(f"{name} {score:.0%}" for name, score in ranked)
    panel.suptitle(f"{found.name}: {answer}", fontweight="bold", parse_math=False)
    cells = panel.add_gridspec(2, 4, height_ratios=[2, 1])
    image = panel.add_subplot(cells[0, :2])
    _overlay(image, picture, found.cell_weights / max(found.cell_weights.max(), 1e-9))
    image.set_title("Regions that mattered")
    # The first and last tokens are the tokenizer's own marks.
    words, weights = found.words[1:-1], found.word_weights[1:-1]
    bars = panel.add_subplot(cells[0, 2])
    bars.barh(range(len(words)), weights, color=np.where(weights > 0, "tab:red", "tab:blue"))
    bars.set_yticks(range(len(words)), words, parse_math=False)
    bars.set(title=f"For {ranked[0][0]}", xticks=[], ylim=(max(len(words), 1) - 0.5, -0.5))
    if found.attention is None or not words:
        return
    attention = found.attention[1:-1]
    matrix = panel.add_subplot(cells[0, 3])
    panel.colorbar(matrix.imshow(attention, aspect="auto", cmap="Reds", vmin=0))
    matrix.set(title="Attention", yticks=[], xlabel="region")
    if attention.shape[1] == 1:
        matrix.set(xticks=[], xlabel="to the image token")
    if found.boxes is not None:
        # Region 0 is the whole image.
        for region in 1 + np.argsort(-attention[:, 1:].sum(0))[:_BOXES]:
            left, top, right, bottom = found.boxes[region] * np.tile(picture.size, 2)
            image.add_patch(
                Rectangle((left, top), right - left, bottom - top, fill=False, ec="cyan")
            )
            image.text(left, top, str(region), va="top", fontsize=8, backgroundcolor="cyan")
    maps = attention @ found.region_cells
    for column, word in enumerate(sorted(np.argsort(-np.abs(weights))[:_WORD_MAPS])):
        axes = panel.add_subplot(cells[1, column])
        _overlay(axes, picture, maps[word] / max(maps.max(), 1e-9))
        axes.set_title(f"where “{words[word]}” looks", fontsize=10, parse_math=False)


def _overlay(axes: Axes, picture: Image, cells: np.ndarray) -> None:
    side = math.isqrt(len(cells))
    extent = (0, picture.width, picture.height, 0)
    axes.imshow(picture, extent=extent)
    heat = cells.reshape(side, side)
    axes.imshow(heat, "inferno", alpha=0.55, vmin=0, vmax=1, extent=extent, interpolation="bicubic")
    axes.set_axis_off()
