"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.json_object import MAX_RECORD_BYTES
from feedsift.records.mapping import FieldMapping

from .text import Row, as_utf8

_DELIMITERS = "\t,;|"
_CONTENT = ("title", "clean_title", "body", "selftext", "image_url", "images", "url", "link")
# How R, pandas, spreadsheets and databases write that a cell has no value.
_NO_VALUE = {"NA", "N/A", "#N/A", "<NA>", "NULL", "null", "None", "nan", "NaN", "NaT", r"\N"}
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d+")

csv.field_size_limit(MAX_RECORD_BYTES)


class Header(NamedTuple):
    # Each column's name as it was written, and in lower case with underscores.
    written: list[str]
    names: list[str]
    delimiter: str
    id_column: int | None = None

    def record(self, cells: list[str]) -> dict[str, Any]:
        """A mapping may use either form of a column's name."""
        return dict(zip(self.written, cells, strict=False)) | dict(
            zip(self.names, cells, strict=False)
        )


def find_header(line: str, mapping: FieldMapping) -> Header | None:
    """The header, if this line names the columns of posts."""
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line[:16_384].strip("\r\n")], delimiter=delimiter), [])
        written = [cell.strip() for cell in cells]
        names = [re.sub(r"[\s-]+", "_", name.lower()) for name in written]
        header, fields = Header(written, names, delimiter), {}
        with suppress(BadPost):
            fields = mapping.apply(header.record(names))
        has_id = fields.get("id") is not None
        has_title = fields.get("title") or fields.get("clean_title")
        if len(names) > 1 and (has_title or (has_id and any(map(fields.get, _CONTENT)))):
            if repeated := {name for name in names if name and names.count(name) > 1}:
                raise FeedsiftError(f"the header names the column `{min(repeated)}` twice")
            return header._replace(
                id_column=names.index(fields["id"]) if fields.get("id") in names else None
            )
    return None


def table_rows(lines: Iterator[str], header: Header, lines_above: int) -> Iterator[Row]:
    """Rows under the header. A quote that was not meant to open a cell swallows no other row."""
    taken: list[str] = []
    again: list[str] = []

    def feed() -> Iterator[str]:
        while line := (again.pop() if again else next(lines, "")):
            taken.append(line)
            yield line

    number, delimiter = lines_above + 1, header.delimiter
    reader = csv.reader(feed(), delimiter=delimiter, strict=True)
    while True:
        try:
            cells = next(reader, None)
            is_unquoted = len(taken) > 1 and _are_whole_rows(taken, header)
        except csv.Error:
            is_unquoted = True
        if is_unquoted:
            again.extend(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=delimiter, strict=True)
            # Tables that were written without quoting have bare quotes inside their cells.
            cells = taken[0].rstrip("\r\n").split(delimiter)
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            try:
                yield Row(number, _fields(header, [cell.strip() for cell in cells]))
            except BadPost as error:
                yield Row(number, error)
        number += len(taken)
        taken.clear()


def _are_whole_rows(lines: list[str], header: Header) -> bool:
    """Whether lines that a pair of quotes would join look like rows of their own."""

    def is_row(line: str) -> bool:
        cells = line.rstrip("\r\n").split(header.delimiter)
        return len(cells) == len(header.names) and len(cells[header.id_column or 0].split()) == 1

    later = [is_row(line) for line in lines[1:] if line.strip()]
    # Prose has commas and semicolons of its own, so one or two of those prove nothing.
    is_telling = header.delimiter == "\t" or sum(later) * (len(header.names) - 1) >= 3
    return is_row(lines[0]) and is_telling and 2 * sum(later) > len(later)


def _fields(header: Header, cells: list[str]) -> dict[str, Any]:
    if any(cells[len(header.names) :]):
        raise BadPost(f"the row has {len(cells)} cells, but the header has {len(header.names)}")
    as_utf8("".join(cells))
    values: list[Any] = [None if cell in _NO_VALUE else cell for cell in cells]
    if header.id_column is not None and header.id_column < len(cells):
        values[header.id_column] = _id(cells[header.id_column])
    return header.record(values)


def _id(cell: str) -> str | None:
    if _ROUNDED_ID.fullmatch(cell):
        raise BadPost(f"a spreadsheet rounded the id to {cell}: export it again, as text")
    # In lower case, `nan` and `null` are real ids on Reddit.
    return None if cell in _NO_VALUE and not cell.islower() else re.sub(r"^(\d+)\.0$", r"\1", cell)
