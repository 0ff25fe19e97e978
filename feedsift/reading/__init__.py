"""Rows and posts from a file, streamed, however the file was saved."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.post import Deletion, Post, parse_post

from .json_rows import document_rows, is_document, is_object, line_rows
from .table_rows import find_header, table_rows
from .text import Row, bounded_lines, open_text

_HEADER_WITHIN_LINES = 30


def read_posts(path: Path) -> Iterator[tuple[int, Post | Deletion | BadPost]]:
    """Gives each row's line number, with its post or the reason why it is not a post."""
    for line, fields in read_rows(path):
        try:
            yield line, fields if isinstance(fields, BadPost) else parse_post(fields)
        except BadPost as error:
            yield line, error


def read_rows(path: Path) -> Iterator[Row]:
    """Every row that is not blank. `-` is standard input. A bad row does not stop the rest."""
    with open_text(path) as (text, start):
        if is_document(start):
            yield from document_rows(text)
            return
        lines, head = bounded_lines(text), []
        for line in islice(lines, _HEADER_WITHIN_LINES):
            head.append(line)
            if is_object(line):
                yield from line_rows(chain(head, lines))
                return
            if header := find_header(line):
                yield from table_rows(lines, *header, lines_above=len(head))
                return
    if any(line.strip() for line in head):
        raise FeedsiftError(
            f"{path} is neither JSON nor a table: none of its first {_HEADER_WITHIN_LINES} lines "
            "is a JSON object, or a header with an `id` and a `title` column"
        )
