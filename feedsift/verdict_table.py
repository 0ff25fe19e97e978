"""Verdicts as a table for a terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .terminal import printable
from .verdicts import Verdict

_STYLES = {"allow": "green", "review": "yellow", "flag": "bold red"}


def print_verdicts(verdicts: Iterable[tuple[str, Verdict | None]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in ("id", "action", "label", "risk", "image"):
        table.add_column(name, no_wrap=True, justify="right" if name == "risk" else "left")
    table.add_column("title", overflow="fold")
    for post_id, verdict in verdicts:
        cells = [Text("unknown", "dim")]
        if verdict:
            details = (verdict.label, f"{verdict.risk:.2f}", verdict.image, verdict.post.title)
            cells = [Text(verdict.action, _STYLES[verdict.action])]
            cells += [Text(printable(detail)[:300]) for detail in details]
        table.add_row(Text(printable(post_id)), *cells)
    console = Console()
    Console(width=console.width if console.is_terminal else 140).print(table)
