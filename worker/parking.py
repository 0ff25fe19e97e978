"""Sets aside posts that wait for a slow image host, so that other posts can go on."""

from collections import OrderedDict
from collections.abc import Callable

from .consuming.in_flight import InFlight


class ParkedPosts:
    """A parked post does not count against `max_in_flight`. At most `limit` are parked.

    It still holds back its partition's commits, so a crash repeats all that was done since. It is
    therefore given up, and judged by its title, once `limit` other posts have overtaken it.

    If slow posts are the majority, few overtake them and none is given up. The places fill instead,
    and the worker reads no faster than the host answers.
    """

    def __init__(self, in_flight: InFlight, limit: int) -> None:
        self._in_flight = in_flight
        self._limit = limit
        # For each post, the oldest first: how to give it up, and `_overtakers` when it was parked.
        self._parked: OrderedDict[Callable[[], None], int] = OrderedDict()
        self._overtakers = 0

    def __len__(self) -> int:
        return len(self._parked)

    def park(self, give_up: Callable[[], None]) -> bool:
        if len(self._parked) >= self._limit:
            return False
        self._parked[give_up] = self._overtakers
        self._in_flight.set_parked(len(self._parked))
        return True

    def unpark(self, give_up: Callable[[], None]) -> None:
        # This post will be counted when it finishes, but it overtakes nobody.
        self._overtakers -= 1
        self._parked.pop(give_up, None)
        self._in_flight.set_parked(len(self._parked))

    def note_finished(self) -> None:
        """Call this for every record that is finished."""
        self._overtakers += 1
        while self._parked and self._overtakers - next(iter(self._parked.values())) > self._limit:
            give_up, _ = self._parked.popitem(last=False)
            give_up()
