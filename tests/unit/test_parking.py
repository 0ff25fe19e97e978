"""Which posts may wait for a slow host, and for how long."""

import asyncio
import gc
import weakref
from functools import partial

import pytest
import uvloop

from feedsift.judging import image_wait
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


def test_a_wait_for_a_slow_host_is_parked_and_ends_when_it_is_given_up(monkeypatch):
    monkeypatch.setattr(image_wait, "_CHECK_EVERY_SECONDS", 0.001)
    in_flight, is_slow = InFlight(1, 1000), iter([False, False, True]).__next__
    parked = ParkedPosts(in_flight, 1)
    in_flight.start(polled(0))

    def overtake():
        assert in_flight.count == 0
        parked.note_finished()
        parked.note_finished()

    async def wait():
        async with image_wait.ParkedWhileSlow(parked, is_slow, overtake):
            await asyncio.sleep(30)

    with pytest.raises(TimeoutError):
        asyncio.run(wait())
    assert in_flight.count == 1


def test_a_wait_leaves_nothing_for_the_garbage_collector():
    async def wait():
        parked, post = ParkedPosts(InFlight(1, 1000), 1), set()
        async with image_wait.ParkedWhileSlow(parked, bool, post.clear):
            return weakref.ref(post)

    gc.disable()
    try:
        assert uvloop.run(wait())() is None
    finally:
        gc.enable()
