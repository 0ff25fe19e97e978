"""Every entry of every bank. Only their vectors are in memory; the rest is in a temporary file."""

import os
import tempfile
import weakref

from feedsift.records.bank_entry import Entry

from .vectors import VectorIndex
from .wording import WordingIndex


class Banks:
    def __init__(self) -> None:
        self.claims, self.pictures, self.decided = VectorIndex(), VectorIndex(), WordingIndex()
        self._file: int | None = None
        self._end = 0
        # Each entry's start and size in one number, which takes a quarter of a tuple's memory.
        self._places: dict[bytes, int] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def has(self, key: bytes) -> bool:
        return key in self._places

    def get(self, key: bytes) -> Entry | None:
        if (place := self._places.get(key)) is None or self._file is None:
            return None
        start, size = divmod(place, 2**32)
        return Entry.model_validate_json(os.pread(self._file, size, start))

    def put(self, entry: Entry) -> None:
        if self._file is None:
            self._file, name = tempfile.mkstemp()
            os.unlink(name)  # noqa: PTH108
            weakref.finalize(self, os.close, self._file)
        text = entry.model_dump_json(exclude_none=True, exclude={"claim_vector", "picture_vector"})
        size = os.pwrite(self._file, text.encode(), self._end)
        self._places[entry.key], self._end = self._end * 2**32 + size, self._end + size
        self._index(entry.key, entry.claim_vector, entry.picture_vector, entry.wordings)

    def remove(self, key: bytes) -> None:
        self._places.pop(key, None)
        self._index(key, None, None, ())

    def _index(
        self, key: bytes, claim: bytes | None, picture: bytes | None, wordings: tuple[str, ...]
    ) -> None:
        self.claims.put(key, claim)
        self.pictures.put(key, picture)
        self.decided.put(key, wordings)
