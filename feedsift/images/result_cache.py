"""What the latest files were decoded to, so that a viral picture is decoded once."""

from collections import OrderedDict
from collections.abc import Hashable

from .decoder_process import Job

CACHE_BYTES = 16 * 2**20
_FINGERPRINT_BYTES = 64


class ResultCache:
    """Drops the least recently used. A result is given only for the very same bytes.

    It keeps each file to compare with, since hashing all would cost 3% of decoding them.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[bytes, bytes]] = OrderedDict()
        self._bytes = 0

    def get(self, job: Job) -> bytes | None:
        entry = self._entries.get(key := _key(job))
        if entry is None or entry[0] != job.data:
            return None
        self._entries.move_to_end(key)
        return entry[1]

    def put(self, job: Job, result: bytes) -> None:
        entry = job.data, result
        # One huge file must not push out all the others.
        if _size(entry) > CACHE_BYTES // 4:
            return
        self._bytes += _size(entry) - _size(self._entries.pop(key := _key(job), ()))
        self._entries[key] = entry
        while self._bytes > CACHE_BYTES:
            self._bytes -= _size(self._entries.popitem(last=False)[1])


def _key(job: Job) -> Hashable:
    return len(job.data), job.data[-_FINGERPRINT_BYTES:], job.size, job.as_thumbnail


def _size(entry: tuple[bytes, ...]) -> int:
    return sum(map(len, entry))
