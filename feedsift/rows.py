"""Rows of a JSON Lines, CSV or TSV file, streamed, however the file was saved."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import charset_normalizer

from .errors import BadPost, FeedsiftError
from .posts import MAX_RECORD_BYTES, Deletion, Post, load_json, parse_post

_SAMPLE_BYTES = 1 << 16
_HEADER_WITHIN_LINES = 30
_DELIMITERS = "\t,;|"
_TITLE_COLUMNS = {"title", "clean_title"}
_JSON_START = re.compile(r"\s*(\{|\[\s*(\{|\]|$))")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Row(NamedTuple):
    """A row's first line number, and its fields or the reason why it has none."""

    line: int
    fields: dict[str, Any] | BadPost


def read_posts(path: Path) -> Iterator[tuple[int, Post | Deletion | BadPost]]:
    """Each row's line number, and its post or the reason why it is none."""
    for line, fields in read_rows(path):
        try:
            yield line, fields if isinstance(fields, BadPost) else parse_post(fields)
        except BadPost as error:
            yield line, error


def read_rows(path: Path) -> Iterator[Row]:
    """Every row that is not blank. `-` is standard input. A bad row does not stop the rest."""
    with _open(path) as binary:
        lines = _lines(_decode(binary))
        head = []
        for line in islice(lines, _HEADER_WITHIN_LINES):
            head.append(line)
            if _JSON_START.match(line):
                yield from _json_rows(chain(head, lines))
                return
            if header := _header(line):
                yield from _table_rows(lines, *header, lines_above=len(head))
                return
    if any(line.strip() for line in head):
        raise FeedsiftError(
            f"{path} is neither JSON Lines nor a table: none of its first "
            f"{_HEADER_WITHIN_LINES} lines is a JSON object or a header with a `title` column"
        )


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb", _SAMPLE_BYTES)


def _decode(binary: Any) -> TextIO:
    sample = binary.peek(_SAMPLE_BYTES)
    # The sample may end inside a character; whole lines do not.
    whole_lines = sample[: sample.rfind(b"\n") + 1] if b"\0" not in sample else sample
    match = charset_normalizer.from_bytes(
        whole_lines, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1
    ).best()
    encoding = match.encoding if match else "utf_8"
    return io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")


def _lines(text: TextIO) -> Iterator[str]:
    """Lines, each cut just past the record limit so that an endless one cannot fill memory."""
    while line := text.readline(MAX_RECORD_BYTES + 1):
        rest = line
        while len(rest) > MAX_RECORD_BYTES and not rest.endswith("\n"):
            rest = text.readline(MAX_RECORD_BYTES + 1)
        yield line.removeprefix("\ufeff")


def _json_rows(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield Row(number, load_json(line.encode(errors="surrogateescape")))
            except BadPost as error:
                yield Row(number, error)


def _header(line: str) -> tuple[list[str], str] | None:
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


def _table_rows(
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
