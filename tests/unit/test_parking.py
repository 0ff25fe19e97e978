"""Which posts may wait for a slow host, and for how long."""

from functools import partial

from feedsift.worker.consuming.in_flight import InFlight
from feedsift.worker.parking import ParkedPosts

from .test_offsets import polled


def test_a_parked_post_makes_room_but_holds_back_the_commit():
    in_flight = InFlight(1, 1000)
    in_flight.start(polled(0))
    assert in_flight.wait_for_room(0) == 0
    assert ParkedPosts(in_flight, 10).park(print)
    assert (in_flight.wait_for_room(0), in_flight.is_empty()) == (1, False)
    in_flight.finish(*in_flight.start(polled(1)), None)
    assert in_flight.committable() == {0: 0}


def test_a_post_is_given_up_once_enough_others_have_overtaken_it():
    parked, given_up = ParkedPosts(InFlight(1, 1000), 10), []
    for name in "ab":
        parked.park(partial(given_up.append, name))
        for _ in range(5):
            parked.note_finished()
    assert given_up == []
    parked.note_finished()
    assert given_up == ["a"]


def test_when_all_posts_are_slow_none_is_given_up_and_the_places_run_out():
    parked, given_up, waiting = ParkedPosts(InFlight(1, 1000), 10), [], []
    for number in range(100):
        give_up = partial(given_up.append, number)
        if not parked.park(give_up):
            assert len(parked) == 10
            # The newest ends first, so that the oldest waits for as long as any could.
            parked.unpark(waiting.pop())
            parked.note_finished()
            assert parked.park(give_up)
        waiting.append(give_up)
    assert given_up == []
