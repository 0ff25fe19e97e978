"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.post import MAX_RECORD_BYTES

from .text import Row

_DELIMITERS = "\t,;|"
_TITLE_COLUMNS = {"title", "clean_title"}
_UNDECODED = re.compile("[\udc80-\udcff]")

csv.field_size_limit(MAX_RECORD_BYTES)


def find_header(line: str) -> tuple[list[str], str] | None:
    """The column names and the delimiter, if this line is a header."""
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line[:4096].strip("\r\n")], delimiter=delimiter), [])
        names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
        if len(names) > 1 and _TITLE_COLUMNS.intersection(names):
            repeated = {name for name in names if name and names.count(name) > 1}
            if repeated:
                raise FeedsiftError(f"the header names the column `{min(repeated)}` twice")
            return names, delimiter
    return None


def table_rows(
    lines: Iterator[str], names: list[str], delimiter: str, lines_above: int
) -> Iterator[Row]:
    """Rows under the header. A quote that is never closed costs one row, not those after it."""
    taken: list[str] = []
    again: list[str] = []

    def feed() -> Iterator[str]:
        while line := (again.pop() if again else next(lines, "")):
            taken.append(line)
            yield line

    number = lines_above + 1
    reader = csv.reader(feed(), delimiter=delimiter, strict=True)
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:
            again.extend(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=delimiter, strict=True)
            # Tables that were written without quoting have bare quotes inside their cells.
            cells = taken[0].rstrip("\r\n").split(delimiter)
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield Row(number, _fields(names, cells))
        number += len(taken)
        taken.clear()


def _fields(names: list[str], cells: list[str]) -> dict[str, Any] | BadPost:
    if any(cell.strip() for cell in cells[len(names) :]):
        return BadPost(f"the row has {len(cells)} cells, but the header has {len(names)}")
    if _UNDECODED.search("".join(cells)):
        return BadPost("the row is not in the encoding of the file's start; save it as UTF-8")
    return {name: cell.strip() for name, cell in zip(names, cells, strict=False)}
