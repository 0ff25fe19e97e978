"""The parts of matching that need no network."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from benchmarks.matching.drawing import CHANGES, screenshot
from feedsift.errors import FeedsiftError
from feedsift.matching.alignment import SAME_PICTURE, agreement
from feedsift.matching.ocr import may_hold_text
from feedsift.matching.vectors import VectorIndex, packed
from feedsift.matching.views import View
from feedsift.matching.wording import WordingIndex, wording_of
from feedsift.reading.banks import read_bank
from feedsift.records.match import Match
from feedsift.records.verdict import with_matches
from tests.support.network import encoded
from tests.support.pictures import scene
from tests.support.verdicts import verdict_of


def is_same(first, second):
    return agreement(View(encoded(first)), View(encoded(second))) >= SAME_PICTURE


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_picture_is_the_same_but_another_with_that_change_is_not(change):
    changed, other = (change(scene(seed), random.Random(0)) for seed in (1, 2))
    assert (is_same(changed, scene(1)), is_same(changed, other)) == (True, False)


def test_a_filter_changes_nothing_and_blank_pictures_are_never_the_same():
    assert is_same(ImageOps.autocontrast(scene(1).convert("L")), scene(1))
    for size in [(300, 200), (1, 1), (900, 2)]:
        assert not is_same(*[Image.new("RGB", size, "grey")] * 2)


def test_only_a_picture_with_text_is_worth_reading():
    drawn = screenshot(None, random.Random(0), "The moon will be green on Tuesday, says the agency")
    assert [may_hold_text(View(encoded(each))) for each in (drawn, scene(1))] == [True, False]


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans()), max_size=200))
def test_the_index_finds_what_was_put_last_and_nothing_that_was_removed(changes):
    vectors, index, held = np.random.default_rng(0).normal(size=(100, 64)), VectorIndex(), set()
    for number, is_put in changes:
        index.put(b"%d" % number, packed(vectors[number]) if is_put else None)
        held = held | {number} if is_put else held - {number}
    for number in {number for number, _ in changes}:
        found = [key for key, _ in index.nearest(vectors[number], 3, 0.9)]
        assert found == [b"%d" % number] * (number in held)


@pytest.mark.parametrize(
    ("title", "is_copy"),
    [
        (
            "RT @someone: A SHARK swims down the flooded highway near our town! http://x.test/1",
            True,
        ),
        ("A shark swims down the flooded motorway near our town", True),
        ("A sh\u0430rk sw1ms down the flooded highway near our town", True),
        (
            "A shark swims down the flooded highway near our town, says a plainly fake photo",
            False,
        ),
        ("Our town floods again", False),
        ("FAKE: a shark swims down the flooded highway near our town", False),
    ],
)
def test_a_small_edit_is_a_copy_and_new_words_are_not(title, is_copy):
    (index := WordingIndex()).put(
        b"k", (wording_of("A shark swims down the flooded highway near our town", None),)
    )
    assert bool(index.alike(wording_of(title, None))) == is_copy


@pytest.mark.parametrize(
    ("kind", "rating", "action", "expected"),
    [
        ("claim", "Pants on Fire", "allow", ("review", True)),
        ("image", None, "flag", ("flag", True)),
        ("claim", "Not true", "allow", ("review", True)),
        ("claim", "True.", "allow", ("allow", False)),
        ("copy", "true", "flag", ("allow", False)),
        ("copy", "satire", "allow", ("flag", False)),
    ],
)
def test_a_match_sets_the_action_and_can_be_taken_back(kind, rating, action, expected):
    own = verdict_of("p", action)
    matched = with_matches(own, (Match(bank="b", entry="e", kind=kind, score=1, rating=rating),))
    assert (matched.action, matched.is_queued) == expected
    assert (matched.risk, with_matches(matched, ())) == (own.risk, own)


def fields_in(tmp_path, document, **style):
    (path := tmp_path / "feed.json").write_text(json.dumps(document, **style))
    return [{k: item.fields[k] for k in ("claim", "rating", "url")} for item in read_bank(path)]


@pytest.mark.parametrize("indent", [None, 2])
def test_feeds_of_fact_checks_are_read(tmp_path, indent):
    expected = {"claim": "The moon is green", "rating": "False", "url": "https://x.test/1"}
    review = {"claimReviewed": expected["claim"], "url": expected["url"]}
    items = [review | {"reviewRating": {"alternateName": "False"}}, {"@type": "MediaReview"}]
    items.append(review | {"reviewRating": {"ratingValue": "1", "bestRating": 5}})
    feed = {"@context": "http://schema.org", "dataFeedElement": [{"item": None}, {"item": items}]}
    assert fields_in(tmp_path, feed, indent=indent) == [expected, expected | {"rating": "1 of 5"}]
    claim = {
        "text": expected["claim"],
        "claimReview": [{"url": expected["url"], "textualRating": "False"}],
    }
    assert fields_in(tmp_path, {"claims": [claim]}, indent=indent) == [expected]


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=4),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["item", "claimReviewed", "reviewRating", "claimReview", "text"]),
                inner,
            )
        ),
    ),
    st.sampled_from(["claims", "dataFeedElement"]),
)
def test_any_feed_gives_entries_or_a_reason(tmp_path_factory, element, name):
    with suppress(FeedsiftError):
        assert all(
            each["claim"] for each in fields_in(tmp_path_factory.getbasetemp(), {name: [element]})
        )
