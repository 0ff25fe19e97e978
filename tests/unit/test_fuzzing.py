"""The parsers that feedsift wrote raise only their own errors, whatever they are given."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from feedsift.errors import BadPost, FeedsiftError, UnusableImage
from feedsift.images.address_guard import parse_url
from feedsift.images.hosts import retry_after_seconds
from feedsift.images.preparation import prepare_image
from feedsift.producer.sources import bluesky_events
from feedsift.producer.sources.lemmy import Lemmy
from feedsift.producer.sources.source import valid_posts
from feedsift.reading import read_posts
from feedsift.records.post import Post, parse_post
from feedsift.records.verdict import JudgedPost
from feedsift.settings import Settings
from feedsift.text.cleaning import clean_title
from feedsift.text.language import is_english
from tests.support.network import encoded


def made_of(*pieces, max_size=12):
    """Text from a format's own pieces, which reaches far more branches than random text."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=max_size).map("".join)


def json_with(keys):
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(keys), inner),
        max_leaves=12,
    )


NUMBERS = (
    "0",
    "1",
    "13",
    "99",
    "2027",
    "9" * 25,
    "9" * 400,
    "\u0663",
    "\u00b2",
    "1e9",
    "nan",
    "inf",
)
DATES = made_of(*NUMBERS, *"-/:., T+Zhms", "Jan", "Mon", "GMT", "pm", "UTC+")


@given(DATES | st.integers() | st.floats())
def test_times(value):
    with suppress(BadPost):
        assert JudgedPost.model_validate(
            parse_post({"id": "a", "title": "t", "created_utc": value})
        )


@given(DATES)
def test_retry_after(header):
    assert retry_after_seconds(header) <= 3600


@given(
    made_of("&#", "&#x", "&amp;", ";", "|", "x-post", "\u202e", "\u0301", "\0", "cat ", *NUMBERS)
)
def test_titles(title):
    assert clean_title(title).isascii()
    assert is_english(title) in (True, False)


@given(
    made_of("http://", "https://", "a.test", "xn--", "%", "%00", *"[]:@/?#\\. ", "::1", *NUMBERS)
)
def test_urls(address):
    with suppress(UnusableImage, ValueError):
        assert parse_url(address).scheme in ("http", "https")


@given(
    st.sampled_from(["id,title\n", "id\ttitle\n", "[", "{\n", ""]),
    made_of('{"id": "a", "title": "b"}', '{"data": {"children": [', *'",\t\n\r[]{}\0', max_size=30),
    st.sampled_from(["utf-8", "utf-16"]),
    st.binary(max_size=3),
)
def test_files(tmp_path_factory, start, text, encoding, tail):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes((start + text).encode(encoding) + tail)
    with suppress(FeedsiftError):
        assert all(line > 0 for line, _ in read_posts(path))


RECORD_KEYS = [
    "text",
    "embed",
    "media",
    "external",
    "title",
    "images",
    "alt",
    "image",
    "thumb",
    "items",
    "video",
    "facets",
    "features",
    "ref",
]


@given(json_with([*RECORD_KEYS, "$link", "reply"]))
def test_jetstream_records(record):
    event = {"did": "d", "time_us": 1, "commit": {"rkey": "k", "record": record}}
    assert all(
        isinstance(post, Post)
        for post in valid_posts(filter(None, [bluesky_events.fields_of(event)]))
    )


@given(
    json_with(
        [
            "post",
            "id",
            "name",
            "url",
            "published",
            "thumbnail_url",
            "community",
            "creator",
            "actor_id",
        ]
    )
)
def test_lemmy_views(view):
    assert all(json.dumps(post.id) for post in Lemmy(Settings(), None)._posts([view]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "BMP"])
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_images(kind, changes):
    data = bytearray(encoded(Image.linear_gradient("L").resize((24, 24)).convert("RGB"), kind))
    for place, value in changes:
        data[place % len(data)] = value
    with suppress(UnusableImage):
        assert prepare_image(bytes(data), 16).shape == (16, 16, 3)
