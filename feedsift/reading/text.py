"""From a file or a pipe, compressed or not, to text."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import charset_normalizer

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.post import MAX_RECORD_BYTES

_SAMPLE_BYTES = 1 << 16


class Row(NamedTuple):
    """A row's first line number, and its fields or the reason why it has none."""

    line: int
    fields: dict[str, Any] | BadPost


@contextmanager
def open_text(path: Path) -> Iterator[tuple[TextIO, str]]:
    """Gives the file as text, and a preview of its start.

    Bytes that are not in the file's encoding become lone surrogates, so that one row can be
    refused.
    """
    is_pipe = str(path) == "-"
    source = sys.stdin.fileno() if is_pipe else path
    try:
        with (
            open(source, "rb", _SAMPLE_BYTES, closefd=not is_pipe) as file,
            _decompressed(file) as binary,
        ):
            sample = binary.peek(_SAMPLE_BYTES)
            encoding = _encoding(sample)
            text = io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")
            yield text, sample.decode(encoding, "replace")
    except (EOFError, gzip.BadGzipFile, zlib.error, UnicodeDecodeError) as error:
        raise FeedsiftError(f"{path} is damaged or cut short: {error}") from error


def bounded_lines(text: TextIO) -> Iterator[str]:
    """Lines, each cut just past the record limit so that an endless one cannot fill memory."""
    while line := text.readline(MAX_RECORD_BYTES + 1):
        rest = line
        while len(rest) > MAX_RECORD_BYTES and not rest.endswith("\n"):
            rest = text.readline(MAX_RECORD_BYTES + 1)
        yield line.removeprefix("\ufeff")


@contextmanager
def _decompressed(file: Any) -> Iterator[Any]:
    if file.peek(4).startswith(b"\x1f\x8b"):
        yield io.BufferedReader(gzip.GzipFile(fileobj=file), _SAMPLE_BYTES)
    elif file.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
        # Imported here because the GPU benchmark reads its posts on Python 3.12.
        from compression import zstd

        # The Reddit dumps were compressed with a window of 2 GiB.
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
        try:
            yield io.BufferedReader(zstd.ZstdFile(file, options=options), _SAMPLE_BYTES)
        except zstd.ZstdError as error:
            raise EOFError(error) from error
    else:
        yield file


def _encoding(sample: bytes) -> str:
    # A sample may end inside a character.
    whole = (
        sample[:-4].rstrip(bytes(range(128, 256)))
        if len(sample) > 4096 and b"\0" not in sample
        else sample
    )
    match = charset_normalizer.from_bytes(
        whole, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1
    ).best()
    return match.encoding if match else "utf_8"
