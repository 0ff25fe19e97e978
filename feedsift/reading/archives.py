"""Unpacks a compressed file as it is read, and names the formats that are not read."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedsift.errors import FeedsiftError

BUFFER_BYTES = 1 << 16

# pzstd starts each part of its output with a frame that is to be skipped.
_ZSTANDARD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_NOT_READ = {
    rb"PAR1": "a Parquet file",
    rb"ARROW1": "an Arrow file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format": "a SQLite database",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook (xls)",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"\x04\x22\x4d\x18": "an LZ4 file",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive",
}
_WORKBOOKS = {
    "xl/workbook.xml": "an Excel workbook (xlsx)",
    "content.xml": "an OpenDocument spreadsheet",
}


@contextmanager
def unpacked(file: Any, path: Path) -> Iterator[Any]:
    """Gives a buffered reader of the file's content. `path` is only for errors."""
    start = file.peek(8)
    damage: tuple[type[Exception], ...] = (
        EOFError,
        gzip.BadGzipFile,
        lzma.LZMAError,
        zipfile.BadZipFile,
        zlib.error,
    )
    content = None
    try:
        if _ZSTANDARD.match(start):
            # Imported here because the GPU benchmark reads its posts on Python 3.12.
            from compression import zstd

            damage += (zstd.ZstdError,)
            # The Reddit dumps were compressed with a window of 2 GiB.
            options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
            content = zstd.ZstdFile(file, options=options)
        elif start.startswith(b"PK\x03\x04"):
            content = _only_member(file, path)
        elif opener := next((o for magic, o in _OPENERS.items() if start.startswith(magic)), None):
            content = opener(file)
        reader = io.BufferedReader(content, BUFFER_BYTES) if content else file
        for magic, kind in _NOT_READ.items():
            if re.match(magic, reader.peek(512)):
                raise _not_read(path, kind)
        yield reader
    except damage as error:
        raise FeedsiftError(f"{path} is damaged or cut short: {error}") from error


def _only_member(file: Any, path: Path) -> Any:
    if not file.seekable():
        raise FeedsiftError("a zip archive cannot be read from a pipe: give the file's name")
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    for name, kind in _WORKBOOKS.items():
        if name in names:
            raise _not_read(path, kind)
    if len(names) != 1:
        raise FeedsiftError(f"{path} is a zip archive of {len(names)} files: give one of them")
    try:
        return archive.open(names[0])
    except RuntimeError as error:
        raise FeedsiftError(f"{path} is a zip archive that cannot be opened: {error}") from error


def _not_read(path: Path, kind: str) -> FeedsiftError:
    return FeedsiftError(f"{path} is {kind}. Give its posts as CSV, TSV or JSON Lines.")
