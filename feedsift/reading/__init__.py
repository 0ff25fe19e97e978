"""Rows and posts from a file, streamed, however the file was saved."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from feedsift.common.image_folder import find_image
from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.mapping import FieldMapping
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

from .json_rows import document_rows, is_document, is_object, line_rows
from .table_rows import find_header, table_rows
from .text import Row, bounded_lines, open_text

_HEADER_WITHIN_LINES = 30
_OWN_NAMES = FieldMapping()


def read_posts(
    path: Path, settings: Settings | None = None, images: Path | None = None
) -> Iterator[tuple[int, Post | Deletion | BadPost]]:
    """Gives each row's line number, with its post or the reason why it is not a post.

    `settings` has the file's encoding and the mapping of its fields. A post needs no text if the
    folder `images` has its picture.
    """
    mapping = FieldMapping(settings.fields) if settings else _OWN_NAMES
    for line, fields in read_rows(path, settings.encoding if settings else None, mapping):
        try:
            if isinstance(fields, BadPost):
                raise fields
            yield line, mapping.parse(fields, has_image=partial(find_image, images))
        except BadPost as error:
            yield line, error


def read_rows(
    path: Path, encoding: str | None = None, mapping: FieldMapping = _OWN_NAMES
) -> Iterator[Row]:
    """Every row that is not blank. `-` is standard input. A bad row does not stop the rest.

    The rows are not mapped. `mapping` only helps to find a table's header.
    """
    with open_text(path, encoding) as (text, start):
        if is_document(start):
            yield from document_rows(text)
            return
        lines, head = bounded_lines(text), []
        for line in islice(lines, _HEADER_WITHIN_LINES):
            head.append(line)
            if is_object(line):
                yield from line_rows(chain(head, lines))
                return
            if header := find_header(line, mapping):
                yield from table_rows(lines, header, lines_above=len(head))
                return
    if any(line.strip() for line in head):
        raise FeedsiftError(
            f"{path} is neither JSON nor a table: none of its first {_HEADER_WITHIN_LINES} lines "
            "is a JSON object, or a header with an `id` and a `title` column. The setting "
            "`fields` maps other names to those."
        )
