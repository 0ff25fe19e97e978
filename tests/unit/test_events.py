from hypothesis import given
from hypothesis import strategies as st

from feedsift.actions.events import Case, advance
from feedsift.records.verdict import DeletionMarker
from tests.support.verdicts import verdict_of

STATES = st.lists(st.sampled_from(["flag", "allow", "removed", "erased"]), min_size=1, max_size=6)


def outcome_of(state, number):
    if state in ("removed", "erased"):
        return DeletionMarker(
            id="p", revision=(1, number), deleted=True, removed=state == "removed"
        )
    return verdict_of("p", state, offset=number)


@given(STATES, st.data())
def test_in_any_order_and_with_repeats_a_target_ends_with_the_newest_state(states, data):
    numbers = [*range(len(states))]
    arrivals = data.draw(st.permutations(numbers + data.draw(st.lists(st.sampled_from(numbers)))))
    case, sent = Case(), []
    for number in arrivals:
        options = {"target": "t", "takes": frozenset({"retractions"}), "now": 0}
        outcome = outcome_of(states[number], number)
        case = advance(case, outcome, fits=states[number] == "flag", **options)
        case = Case.model_validate_json(case.to_json())
        if data.draw(st.booleans()):
            sent, case = [*sent, *case.events], case.model_copy(update={"events": ()})
    if states[-1] == "erased":
        assert b"Title" not in case.to_json()
    sent += case.events
    orders = [event.outcome.revision for event in sent]
    assert orders == sorted(set(orders))
    assert len({event.key for event in sent}) == len(sent)
    assert (bool(sent) and sent[-1].type == "verdict.matched") == (states[-1] == "flag")
