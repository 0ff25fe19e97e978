"""Finds the nearest of many vectors, exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(vector: NDArray[Any]) -> bytes:
    """One byte for each number, which changes a cosine by about 0.001."""
    return bytes(np.rint(127 * vector / max(np.abs(vector).max(), 1e-9)).astype(np.int8))


class VectorIndex:
    """Compares with every vector. A graph index would take longer to build than a worker has.

    One thread may change it while others search.
    """

    def __init__(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._keys: list[bytes | None] = []
        self._free_rows: list[int] = []
        self._vectors = np.zeros((0, 0), np.int8)

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, key: bytes, vector: bytes | None) -> None:
        """With no vector, the key is removed."""
        if (row := self._rows.pop(key, None)) is not None:
            self._keys[row], self._vectors[row] = None, 0
            self._free_rows.append(row)
        if vector is None:
            return
        if not self._free_rows:
            if len(self._keys) == len(self._vectors):
                # Rows of zeros take no memory until they are written.
                grown = np.zeros((2 * len(self._keys) + 64, len(vector)), np.int8)
                grown.ravel()[: self._vectors.size] = self._vectors.ravel()
                self._vectors = grown
            self._free_rows.append(len(self._keys))
            self._keys.append(None)
        row = self._rows[key] = self._free_rows.pop()
        self._vectors[row], self._keys[row] = np.frombuffer(vector, np.int8), key

    def nearest(
        self, vector: NDArray[Any], count: int, at_least: float
    ) -> list[tuple[bytes, float]]:
        """Keys with their cosines, the nearest first."""
        from usearch.index import MetricKind, search

        vectors, query = self._vectors[: len(self._keys)], np.frombuffer(packed(vector), np.int8)
        if not len(vectors):
            return []
        found = search(
            vectors, query, min(count, len(vectors)), MetricKind.Cos, exact=True, threads=1
        )
        pairs = ((self._keys[row], 1 - distance) for row, distance in found.to_list())
        return [(key, cosine) for key, cosine in pairs if key and cosine >= at_least]
