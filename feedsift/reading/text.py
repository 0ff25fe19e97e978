"""From a file or a pipe, compressed or not, to text."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.json_object import MAX_RECORD_BYTES

from .archives import BUFFER_BYTES, unpacked


class Row(NamedTuple):
    """A row's first line number, and its fields or the reason why it has none."""

    line: int
    fields: dict[str, Any] | BadPost


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[tuple[TextIO, str]]:
    """Gives the file as text, and a preview of its start.

    With no `encoding` it is UTF-8, unless its first bytes show that it is UTF-16 or UTF-32. Bytes
    that are not in the encoding become lone surrogates, so that one row can be refused.
    """
    is_pipe = str(path) == "-"
    with (
        open(
            sys.stdin.fileno() if is_pipe else path, "rb", BUFFER_BYTES, closefd=not is_pipe
        ) as file,
        unpacked(file, path) as binary,
    ):
        sample = binary.peek(BUFFER_BYTES)
        encoding = encoding or json.detect_encoding(sample)
        text = io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")
        try:
            yield text, sample.decode(encoding, "replace")
        except UnicodeError as error:
            raise FeedsiftError(f"{path} is cut short, or is not {encoding}: {error}") from error


def as_utf8(text: str) -> bytes:
    """Raises `BadPost` if the text had bytes that are not in the file's encoding."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise BadPost(
            "this is not UTF-8. Save the file so, or give its encoding with --encoding or "
            "FEEDSIFT_ENCODING, such as cp1252 for Excel in Western Europe and the Americas"
        ) from None


def bounded_lines(text: TextIO) -> Iterator[str]:
    """Lines, each cut just past the record limit so that an endless one cannot fill memory."""
    while line := text.readline(MAX_RECORD_BYTES + 1):
        rest = line
        while len(rest) > MAX_RECORD_BYTES and not rest.endswith("\n"):
            rest = text.readline(MAX_RECORD_BYTES + 1)
        yield line.removeprefix("\ufeff")
