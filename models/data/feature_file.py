"""A file of cached encoder outputs."""

import hashlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

_FORMAT = 1


class FeatureFile:
    """Rows of one shape, in half precision. An interrupted file is continued."""

    def __init__(self, folder: Path, key: Iterable[object], shape: tuple[int, ...]) -> None:
        digest = hashlib.sha256(repr((_FORMAT, shape)).encode())
        for part in key:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{digest.hexdigest()[:32]}.f16"
        self._file = path.open("a+b")
        # Hold this while filling the file, since several runs may need the same features.
        self.lock = FileLock(path.with_suffix(".lock"))
        self._shape = shape
        self._row_bytes = 2 * math.prod(shape)

    def __len__(self) -> int:
        return os.fstat(self._file.fileno()).st_size // self._row_bytes

    def keep(self, rows: int) -> None:
        self._file.truncate(rows * self._row_bytes)

    def append(self, rows: Tensor) -> None:
        self._file.write(rows.half().cpu().numpy().tobytes())
        self._file.flush()

    def read(self, start: int, count: int) -> Tensor:
        raw = os.pread(self._file.fileno(), count * self._row_bytes, int(start) * self._row_bytes)
        return torch.frombuffer(bytearray(raw), dtype=torch.half).view(count, *self._shape).float()
