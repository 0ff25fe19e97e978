from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from feedsift.kafka.messages import Message
from feedsift.records.verdict import Revision
from feedsift.worker.consuming.in_flight import InFlight
from feedsift.worker.consuming.offsets import OffsetTracker
from feedsift.worker.records import REVISION_HEADER, Record


def polled(offset, partition=0, headers=()):
    return SimpleNamespace(
        topic="t",
        partition=partition,
        offset=offset,
        timestamp=50,
        key=b"k",
        value=b"v",
        headers=headers,
    )


@given(st.sets(st.integers(0, 200), min_size=1, max_size=40), st.randoms())
def test_a_commit_passes_exactly_the_contiguous_finished_records(offsets, chance):
    tracker, to_start = OffsetTracker(), sorted(offsets)
    started, unfinished, released = [], set(), []
    while to_start or unfinished:
        if to_start and (not unfinished or chance.random() < 0.5):
            started.append(to_start.pop(0))
            unfinished.add(started[-1])
            tracker.start(started[-1])
        else:
            unfinished.remove(offset := chance.choice(sorted(unfinished)))
            tracker.finish(offset, Message("t", None, b"%d" % offset))
        assert tracker.committable == min(unfinished, default=started[-1] + 1)
        released += [int(message.value) for message in tracker.release()]
        assert released == [offset for offset in started if offset < tracker.committable]
    assert tracker.held_bytes == 0


def test_a_record_of_an_earlier_reading_does_not_finish_its_repeat():
    in_flight = InFlight(10, 1000)
    first = in_flight.start(polled(5))
    in_flight.start(polled(5))
    in_flight.finish(*first, None)
    assert in_flight.take_finished() == ({0: 5}, [])


def test_a_partition_that_was_given_up_is_not_committed():
    in_flight = InFlight(10, 1000)
    started = [in_flight.start(polled(7, partition)) for partition in (0, 1)]
    in_flight.keep_only({1})
    for pair in started:
        in_flight.finish(*pair, None)
    assert in_flight.take_finished() == ({1: 8}, [])


def test_messages_held_for_a_transaction_count_against_the_bytes():
    in_flight = InFlight(10, 1000)
    slow, quick = in_flight.start(polled(0)), in_flight.start(polled(1))
    in_flight.finish(*quick, Message("t", None, bytes(1000)))
    assert in_flight.wait_for_room(0) == 0
    in_flight.finish(*slow, None)
    in_flight.take_finished()
    assert in_flight.wait_for_room(0) == 10


def test_a_revision_header_can_make_a_record_older_but_never_newer():
    def revision(header):
        return Record.from_kafka(polled(9, headers=[(REVISION_HEADER, header)])).revision

    assert revision(b"[10,3]") == Revision(10, 3)
    assert revision(b"[99999,0]") == revision(b"junk") == revision(None) == Revision(50, 9)


def test_a_commit_passes_offsets_without_posts_but_no_unfinished_record():
    in_flight = InFlight(10, 1000)
    started = in_flight.start(polled(3))
    in_flight.pass_to({0: 60, 1: 7})
    assert in_flight.committable() == {0: 3, 1: 7}
    in_flight.finish(*started, None)
    assert in_flight.committable() == {0: 60, 1: 7}
