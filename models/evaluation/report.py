"""An evaluation for people: a few lines for the terminal, and one self-contained HTML page."""

import base64
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feedsift.errors import UnusableImage
from feedsift.images.preparation import open_picture

from .evaluate import Evaluation, risks_of
from .metrics import Scored

_MISTAKES = 24


def figure_rows(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Model", figures["model"]
    if "accuracy" in figures:
        low, high = figures["accuracy_interval"]
        images = ", ".join(f"{count:,} {status}" for status, count in figures["images"].items())
        yield "Posts", f"{figures['posts']:,} (images: {images})"
        yield "Accuracy", f"{figures['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"
        yield "Macro-F1", f"{figures['macro_f1']:.1%}"
        yield "Calibration error", f"{figures['calibration_error']:.3f}"
        for name, error in figures["error_by_class"].items():
            yield f"Error on {name}", f"{error:.1%}"
    for group, title in (("fakes", "Fakes"), ("ordinary", "Ordinary posts")):
        if rates := figures.get(group):
            flagged = (
                f"{rates['flag']:.1%} flagged, {rates['flag_or_review']:.1%} flagged or queued"
            )
            yield title, f"{flagged}, of {rates['posts']:,}"
    for action in ("flag", "review"):
        if choice := figures.get(f"{action}_threshold"):
            setting = f"FEEDSIFT_{action.upper()}_THRESHOLD={choice['threshold']:.7f}"
            if "fakes_caught" in choice:
                setting += f" (catches {choice['fakes_caught']:.1%} of the fakes)"
            yield f"To {action} {choice['ordinary_rate']:.2%} of ordinary", setting


def write_report(path: Path, evaluation: Evaluation, figures: dict[str, Any]) -> None:
    page: dict[str, Any] = {"rows": list(figure_rows(figures)), "classes": evaluation.classes}
    plots = page["plots"] = {}
    if "fakes" in figures and "ordinary" in figures:
        plots["Fakes caught against ordinary posts flagged"] = _trade_off(evaluation, figures)
    if evaluation.labelled:
        scored = evaluation.scored()
        plots["Is the top score as sure as it should be?"] = _reliability(scored)
        matrix = scored.confusion()
        page["confusion"] = matrix / matrix.sum(1, keepdims=True).clip(1e-12)
        page["mistakes"] = list(_worst_mistakes(evaluation, scored))
    template = Path(__file__).with_name("report.html").read_text()
    path.write_text(Environment(autoescape=True).from_string(template).render(page), "utf-8")


def _worst_mistakes(evaluation: Evaluation, scored: Scored) -> Iterator[dict[str, Any]]:
    on_label = scored.scores[np.arange(len(scored.labels)), scored.labels]
    for index in [i for i in np.argsort(on_label) if not scored.right[i]][:_MISTAKES]:
        example, verdict = evaluation.labelled[index]
        yield {
            "title": example.post.title,
            "id": example.post.id,
            "label": evaluation.classes[example.label],
            "predicted": evaluation.classes[scored.scores[index].argmax()],
            "score": scored.scores[index].max(),
            "image": verdict.image,
            "thumbnail": _thumbnail(example.image),
        }


def _thumbnail(path: Path | None) -> str | None:
    if path:
        with suppress(UnusableImage):
            open_picture(path.read_bytes(), 96).save(file := io.BytesIO(), "JPEG")
            return _data_url("image/jpeg", file)
    return None


def _trade_off(evaluation: Evaluation, figures: dict[str, Any]) -> str:
    fakes, weights = evaluation.fakes()
    rates, risks = np.geomspace(0.001, 1, 120), risks_of(fakes)
    thresholds = np.quantile(risks_of(evaluation.ordinary), 1 - rates)
    figure, axes = _plot("ordinary posts flagged, %", "fakes caught, %")
    axes.semilogx(100 * rates, [100 * np.average(risks > t, weights=weights) for t in thresholds])
    for key in ("flag", "flag_or_review"):
        point = 100 * figures["ordinary"][key], 100 * figures["fakes"][key]
        axes.plot(*point, "o", label=key.replace("_", " "))
    axes.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    axes.legend(title="thresholds in use")
    return _svg(figure)


def _reliability(scored: Scored) -> str:
    weight, score, right = scored.reliability()
    figure, axes = _plot("top score, %", "right, %")
    axes.plot([0, 100], [0, 100], color="grey", linewidth=1)
    axes.scatter(100 * score, 100 * right, s=10 + 400 * weight / weight.sum())
    return _svg(figure)


def _plot(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up, ylim=(0, 103))
    axes.grid(alpha=0.3)
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="svg")
    return _data_url("image/svg+xml", file)


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
