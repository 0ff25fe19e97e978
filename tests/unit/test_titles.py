import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedsift.text.cleaning import clean_title, visible_text
from feedsift.text.language import is_english
from feedsift.text.windows import MAX_WINDOWS, ending_of, english_windows

PLAIN = "The cat that sat on my old roof"


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("PsBattle: A dog's first snow-day!", "a dogs first snowday"),
        ("Rome burns (July 64, Colorized)", "rome burns"),
        ("The trick is simple | It is water.", "the trick is simple it is water"),
        ("Look www.example.org/a-b https://example.org @me.example.org", "look"),
        ("| Late bar", "late bar"),
        ("Café cat [x-post from /r/aww]", "cafe cat"),
        ("Salt &amp; pepper", "salt pepper"),
    ],
)
def test_a_raw_title_is_cleaned_as_training_titles_were(raw, cleaned):
    assert clean_title(raw) == cleaned


@given(
    st.lists(
        st.tuples(st.integers(0, len(PLAIN)), st.sampled_from("\u200b\u200d\u2060\ufeff\xad\u3164"))
    )
)
def test_invisible_and_full_width_characters_change_nothing(insertions):
    characters = [chr(ord(c) + 0xFEE0) if c in "aeT" else c for c in PLAIN]
    for position, invisible in insertions:
        characters.insert(position, invisible)
    assert clean_title("".join(characters)) == clean_title(PLAIN)
    assert is_english("".join(characters))


@given(st.text())
def test_any_text_gives_only_lower_case_words(title):
    assert set(clean_title(title)) <= set("abcdefghijklmnopqrstuvwxyz ")
    assert is_english(title) in (True, False)


@pytest.mark.parametrize(
    "title",
    [
        "🎉🎉",
        "1920x1080",
        "Сегодня хорошая погода, OK",
        "今日はいい天気です",
        "Der Hund hat heute meinen Schuh gefressen",
        "Le président démissionne ce matin",
        "Hôm nay trời đẹp quá",
    ],
)
def test_a_title_with_nothing_to_go_on_is_not_legible(title):
    assert not is_english(title)


@pytest.mark.parametrize(
    "title", ["Stargazer", "Beyoncé opens a café in town", "My cat 🎉 turns 10"]
)
def test_short_or_accented_english_is_legible(title):
    assert is_english(title)


@pytest.mark.parametrize(
    "disguised",
    [
        PLAIN.translate(str.maketrans("aeocmyT", "\u0430\u0435\u043e\u0441\u043c\u0443\u0422")),
        PLAIN.translate(str.maketrans("oaT", "\u03bf\u03b1\u03a4")),
        "".join(
            unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {c}") if c != " " else c for c in PLAIN
        ),
        PLAIN.translate(str.maketrans("aeos", "4305")),
        PLAIN.upper().translate(str.maketrans("AEO", "430")),
        PLAIN.replace("a", "@").replace("s", "$"),
    ],
)
def test_a_disguised_title_reads_as_its_plain_form(disguised):
    assert (clean_title(disguised), is_english(disguised)) == (clean_title(PLAIN), True)


@pytest.mark.parametrize("title", ["Сорок сорок на ограде", "Καλημέρα από την Αθήνα"])
def test_russian_and_greek_stay_what_they_are(title):
    assert (visible_text(title), is_english(title)) == (title, False)


def test_a_name_with_a_digit_is_no_disguise():
    assert clean_title("B2B sales of the PS5 in 3D, H1N1 and the 1st mp3") == (
        "bb sales of the ps in d hn and the st mp"
    )


def test_long_text_is_read_in_a_bounded_number_of_whole_sentences():
    windows = english_windows("A title about my garden", f"{PLAIN}. " * 500)
    assert (windows[0], len(windows)) == ("A title about my garden", MAX_WINDOWS)
    assert set(windows[1:]) == {" ".join([f"{PLAIN}."] * 5)}
    assert english_windows("", PLAIN) == [PLAIN]


@pytest.mark.parametrize(
    ("title", "windows"),
    [
        ("Breaking | the dog can fly", ["the dog can fly"]),
        ("Breaking | flying dog", ["flying dog"]),
        ("just in today | the dog can fly", ["just in today", "the dog can fly"]),
        ("the dog | can really fly | over the | moon", ["can really fly", "the dog over the moon"]),
        ("the | dog | can | fly", ["the | dog | can | fly"]),
    ],
)
def test_a_bar_hides_no_part_of_a_title(title, windows):
    assert [" ".join(window.split()) for window in english_windows(title, None)] == windows


@pytest.mark.parametrize(
    ("title", "ending"),
    [
        ("Good morning, all. You have to see this!! Flying dog", "Flying dog"),
        ("Just in from our desk | flying dog |", "flying dog"),
        ("Look\nthe dog can fly.", "the dog can fly."),
        ("The U.S. has a dog that flies at 3.5 knots.", None),
        ("The dog can fly. Сегодня хорошая погода", None),
    ],
)
def test_the_ending_of_a_title_is_also_read_alone(title, ending):
    assert (ending_of(title) or "").strip() == (ending or "")
