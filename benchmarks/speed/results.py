"""Collects each round's figures, and shows their medians as text and as a plot."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

_PANELS = (
    ("web delay", "posts_per_second", "Pipeline: posts a second"),
    ("half load", "p99_ms", "Pipeline at half load: p99 in ms"),
    ("mbert", "posts_per_cpu_second", "mBERT: posts per CPU-second"),
    ("vilbert", "posts_per_cpu_second", "ViLBERT: posts per CPU-second"),
)


class Results:
    """A comparison that is run again replaces its rounds in the file. The others stay."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._earlier = json.loads(path.read_text()) if path.exists() else {}
        self._rounds: dict = defaultdict(lambda: defaultdict(list))

    def add(self, rows: Iterable[tuple[str, str, dict]]) -> None:
        for comparison, contender, figures in rows:
            self._rounds[comparison][contender].append(figures)
            self._path.write_text(json.dumps(self._earlier | self._rounds, indent=1))
            print(f"{comparison}: {contender}: {_describe([figures])}", flush=True)

    def show(self) -> None:
        for comparison, contenders in self._rounds.items():
            print(f"\n{comparison}")
            for contender, rounds in contenders.items():
                print(f"  {contender:<28}{_describe(rounds)}")

    def plot(self, path: Path) -> None:
        known = self._earlier | self._rounds
        figure = Figure((10, 4), layout="constrained")
        for axes, (comparison, name, title) in zip(
            figure.subplots(2, 2).flat, _PANELS, strict=True
        ):
            rows = known.get(comparison, {})
            values = [median(figures[name] for figures in rounds) for rounds in rows.values()]
            colours = ["#1f6f8b" if contender == "feedsift" else "#b0b0b0" for contender in rows]
            axes.bar_label(axes.barh([*rows], values, color=colours), fmt="%.3g", padding=3)
            axes.set(title=title, xticks=[], frame_on=False, xmargin=0.15)
            axes.invert_yaxis()
        figure.savefig(path, dpi=90)


def _describe(rounds: list[dict]) -> str:
    def one(name: str) -> str:
        values = [figures[name] for figures in rounds]
        spread = f" ({min(values):.4g} to {max(values):.4g})" if len(values) > 1 else ""
        return f"{name} {median(values):.4g}{spread}"

    return ", ".join(map(one, rounds[0]))
