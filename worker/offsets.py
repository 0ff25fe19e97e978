"""Which offset of a partition may be committed, when records finish in any order."""

from collections import OrderedDict


class Ledger:
    """One unbroken reading of one partition. Memory follows the unfinished records alone."""

    def __init__(self) -> None:
        self._unfinished: OrderedDict[int, None] = OrderedDict()
        self._next: int | None = None

    def continues_with(self, offset: int) -> bool:
        """Offsets may have gaps, but a step back starts a new reading."""
        return self._next is None or offset >= self._next

    def start(self, offset: int) -> None:
        self._unfinished[offset] = None
        self._next = offset + 1

    def finish(self, offset: int) -> None:
        del self._unfinished[offset]

    @property
    def committable(self) -> int | None:
        """Every record before this offset is finished."""
        return next(iter(self._unfinished), self._next)
