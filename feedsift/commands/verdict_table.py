"""Verdicts as a table for a terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from feedsift.common.terminal import printable
from feedsift.records.verdict import Outcome, Verdict

_STYLES = {"allow": "green", "review": "yellow", "flag": "bold red"}


def print_verdicts(verdicts: Iterable[tuple[str, Outcome | None]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("id", overflow="fold", max_width=34)
    for name in ("action", "label", "risk", "image"):
        table.add_column(name, no_wrap=True)
    table.add_column("title", overflow="fold")
    for post_id, verdict in verdicts:
        table.add_row(*_cells(post_id, verdict))
    console = Console()
    Console(width=console.width if console.is_terminal else 140).print(table)


def print_lines(verdicts: Iterable[tuple[str, Outcome | None]]) -> None:
    """Prints each verdict as it comes. A table would have to wait for the last."""
    console = Console()
    for post_id, verdict in verdicts:
        cells = _cells(post_id, verdict)
        for cell, width in zip(cells, (8, 6, 16, 4, 11), strict=False):
            cell.pad_right(width - len(cell))
        console.print(*cells, sep="  ", soft_wrap=True)


def _cells(post_id: str, verdict: Outcome | None) -> list[Text]:
    if not isinstance(verdict, Verdict):
        return [Text(printable(post_id)), Text("deleted" if verdict else "unknown", "dim")]
    label = f"{verdict.label} (by {verdict.review.by})" if verdict.review else verdict.label
    label += f" (rule {verdict.rule})" if verdict.rule else ""
    label += "".join(f" ({match.kind} match)" for match in verdict.matches[:1])
    details = (
        label,
        f"{verdict.risk:.2f}",
        verdict.image,
        (verdict.post.title or verdict.post.body or "")[:300],
    )
    action = Text(verdict.action, _STYLES[verdict.action])
    return [Text(printable(post_id)), action, *(Text(printable(detail)) for detail in details)]
