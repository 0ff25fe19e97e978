import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedsift.text.cleaning import clean_title
from feedsift.text.language import is_english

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
