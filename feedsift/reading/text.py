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
from backports import zstd

from ..errors import BadPost, FeedsiftError
from ..posts import MAX_RECORD_BYTES

_SAMPLE_BYTES = 1 << 16
# The Reddit dumps were compressed with a window of 2 GiB.
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


class Row(NamedTuple):
    """A row's first line number, and its fields or the reason why it has none."""

    line: int
    fields: dict[str, Any] | BadPost


@contextmanager
def open_text(path: Path) -> Iterator[tuple[TextIO, str]]:
    """The text, and a look at its start. Bytes that do not decode become lone surrogates."""
    is_pipe = str(path) == "-"
    with open(
        sys.stdin.fileno() if is_pipe else path, "rb", _SAMPLE_BYTES, closefd=not is_pipe
    ) as file:
        try:
            binary = _decompressed(file)
            sample = binary.peek(_SAMPLE_BYTES)
            encoding = _encoding(sample)
            text = io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")
            yield text, sample.decode(encoding, "replace")
        except (
            EOFError,
            gzip.BadGzipFile,
            zlib.error,
            zstd.ZstdError,
            UnicodeDecodeError,
        ) as error:
            raise FeedsiftError(f"{path} is damaged or cut short: {error}") from error


def bounded_lines(text: TextIO) -> Iterator[str]:
    """Lines, each cut just past the record limit so that an endless one cannot fill memory."""
    while line := text.readline(MAX_RECORD_BYTES + 1):
        rest = line
        while len(rest) > MAX_RECORD_BYTES and not rest.endswith("\n"):
            rest = text.readline(MAX_RECORD_BYTES + 1)
        yield line.removeprefix("\ufeff")


def _decompressed(file: Any) -> Any:
    if file.peek(4).startswith(b"\x1f\x8b"):
        return io.BufferedReader(gzip.GzipFile(fileobj=file), _SAMPLE_BYTES)
    if file.peek(4).startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(zstd.ZstdFile(file, options=_ZSTD_OPTIONS), _SAMPLE_BYTES)
    return file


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
