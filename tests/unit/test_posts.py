"""Parsing posts, from records and from files as people save them."""

import bz2
import codecs
import csv
import dataclasses
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd  # noqa: TID253

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedsift.errors import BadPost, FeedsiftError
from feedsift.kafka.posts import PostDecoder
from feedsift.reading import read_posts
from feedsift.records.json_object import MAX_RECORD_BYTES
from feedsift.records.links import id_from_reference
from feedsift.records.post import Deletion, Post, parse_post
from feedsift.settings import Settings

parse_record = PostDecoder(Settings()).parse
KEYS = "id title clean_title image_url created_utc kind data url preview images resolutions source "
KEYS += "width height gallery_data items media_id media_metadata crosspost_parent_list selftext"
KEYS += " body link author op before after schema payload deleted"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=12,
)
TABLE = [
    ["id", "title", "created_utc"],
    ["a1", "Café, “open”; 24\th", "1425138660"],
    ["b2", "two\nlines", ""],
]
POSTS = [Post("a1", "Café, “open”; 24\th", created_utc=1425138660), Post("b2", "two\nlines")]


def table(rows=TABLE, **dialect):
    csv.writer(text := io.StringIO(newline=""), **dialect).writerows(rows)
    return text.getvalue()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def read(tmp_path, content, **settings):
    path = tmp_path / "posts"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_posts(path, Settings(**settings)))


@given(st.binary(max_size=40) | st.none(), st.binary(max_size=80) | st.none())
def test_any_bytes_give_a_post_or_a_reason(key, value):
    try:
        assert parse_record(key, value).id
    except BadPost as error:
        assert str(error)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JSON))
def test_a_post_survives_being_sent_whatever_else_its_json_holds(fields):
    try:
        post = parse_record(None, orjson.dumps({"id": "a", "title": "t", **fields}))
    except BadPost:
        return
    assert isinstance(post, Deletion) or parse_record(None, post.to_json()) == post


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"id": None}, "no `id`"),
        ({"id": "a b"}, "no spaces"),
        ({"id": "a" * 257}, "at most 256"),
        ({"id": True}, "must be text"),
        ({"title": " "}, "no `title`"),
        ({"title": ["x"]}, "must be text"),
        ({"title": "a" * 3001}, "over the limit"),
        ({"created_utc": "01/02/2024"}, "ambiguous"),
        ({"created_utc": "March"}, "ambiguous"),
        ({"created_utc": "soon"}, "neither"),
        ({"created_utc": 1e30}, "counts seconds"),
        ({"created_utc": "1.43E+09"}, "a spreadsheet rounded"),
        ({"created_utc": "2015-02-28 09:51 CST"}, "zone CST"),
    ],
)
def test_a_bad_field_is_named(fields, reason):
    with pytest.raises(BadPost, match=reason):
        parse_post({"id": "a", "title": "t", **fields})


@pytest.mark.parametrize(
    "spelled",
    [
        "1425138660.0",
        "1425138660,0",
        "1,425,138,660",
        "1.425.138.660",
        "2015-02-28T15:51:00Z",
        "2015-02-28 16:51:00+01:00",
        "28/02/2015 15:51",
        1425138660000,
        1425138660000000,
        "1425138660000",
        "20150228155100",
        "42063.6604166667",
        "42063,6604166667",
        "2015-02-28 10:51:00 EST",
        "Sat Feb 28 2015 10:51:00 GMT-0500 (Eastern Standard Time)",
        "Feb 28, 2015 3:51 PM",
    ],
)
def test_a_time_means_the_same_however_it_is_spelled(spelled):
    assert parse_post({"id": "a", "title": "t", "created_utc": spelled}).created_utc == 1425138660


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(delimiter=";"),
        table(delimiter="\t", lineterminator="\n"),
        table(quoting=csv.QUOTE_ALL),
        table().encode("utf-8-sig"),
        table(delimiter="\t").encode("utf-16"),
        table(delimiter=";").encode("utf-16-le"),
        "Posts of March\n\n" + table(),
        "[Export]\n" + table(),
        table([[" ID", "Title ", "Created UTC"], TABLE[1], [], ["", "", ""], TABLE[2]]),
        codecs.BOM_UTF8 + b"\r\n\r\n".join(map(orjson.dumps, POSTS)),
    ],
    ids=range(11),
)
def test_a_file_gives_the_same_posts_however_it_was_saved(tmp_path, content):
    assert [post for _, post in read(tmp_path, content)] == POSTS


def test_clean_title_stands_in_for_an_empty_title(tmp_path):
    rows = read(tmp_path, "clean_title\tid\ttitle\nplain\ta\t\nplain\tb\tRaw!\n")
    assert [post.title for _, post in rows] == ["plain", "Raw!"]


def test_an_unclosed_quote_swallows_no_other_row(tmp_path):
    rows = read(tmp_path, 'id\ttitle\na\t"Unclosed\nb\tsecond\nc\t"Quoted" third\nd\tfourth\n')
    titles = [(2, '"Unclosed'), (3, "second"), (4, '"Quoted" third'), (5, "fourth")]
    assert [(line, post.title) for line, post in rows] == titles


def test_bad_lines_keep_their_numbers_and_stop_nothing(tmp_path):
    endless = b'{"id": "x", "title": "' + b"a" * 3 * MAX_RECORD_BYTES
    rows = read(
        tmp_path, b'oops\n{"id": "a", "title": "t"}\n' + endless + b'\n\n{"id": "b", "title": "t"}'
    )
    kinds = [(1, BadPost), (2, Post), (3, BadPost), (5, Post)]
    assert [(line, type(post)) for line, post in rows] == kinds


def test_a_file_of_another_kind_is_refused_with_the_cause(tmp_path):
    with pytest.raises(FeedsiftError, match="`title` column"):
        read(tmp_path, "name,age\nx,3\n")


def renditions(url, width, height, *widths):
    return [
        {url: f"https://x.test/{w}.jpg?a=1&amp;s=2", width: w, height: w * 3 // 4} for w in widths
    ]


PREVIEW = {"images": [{"resolutions": renditions("url", "width", "height", 108, 216, 320, 640)}]}
GALLERY = {
    "gallery_data": {"items": [{"media_id": "gone"}, {"media_id": "m"}]},
    "media_metadata": {
        "gone": {"status": "failed"},
        "m": {"p": renditions("u", "x", "y", 108, 216)},
    },
}


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"url": "https://x.test/full.png", "preview": PREVIEW}, "https://x.test/320.jpg?a=1&s=2"),
        ({"url": "https://x.test/full.PNG?x"}, "https://x.test/full.PNG?x"),
        ({"url": "http://imgur.com/Ab12cde"}, "https://i.imgur.com/Ab12cde.jpg"),
        ({"url": "http://i.imgur.com/Ab12cde.gifv"}, "https://i.imgur.com/Ab12cde.jpg"),
        ({"url": "http://imgur.com/a/Ab12cde"}, None),
        ({"url": "https://imgur.com/r/pics/Ab12cde/"}, "https://i.imgur.com/Ab12cde.jpg"),
        ({"url": "https://x.test/a?format=jpg&name=big"}, "https://x.test/a?format=jpg&name=big"),
        ({"link": "https://x.test/a.jpg:large"}, "https://x.test/a.jpg:large"),
        (
            {"url": "https://reddit.com/media?url=https%3A%2F%2Fx.test%2Fa.png"},
            "https://x.test/a.png",
        ),
        ({"url": "https://x.test/wiki/File:A.jpg"}, "https://x.test/wiki/Special:FilePath/A.jpg"),
        ({"url": "https://x.test/article"}, None),
        ({"media": {"oembed": {"thumbnail_url": "http://x.test/v.jpg"}}}, "http://x.test/v.jpg"),
        ({"is_self": True, "preview": PREVIEW}, None),
        (GALLERY, "https://x.test/216.jpg?a=1&s=2"),
        (GALLERY | {"gallery_data": None}, "https://x.test/216.jpg?a=1&s=2"),
        ({"crosspost_parent_list": [GALLERY]}, "https://x.test/216.jpg?a=1&s=2"),
    ],
)
def test_a_submission_gets_the_image_that_its_readers_see(fields, url):
    submission = {"kind": "t3", "data": {"id": "a", "title": "t", **fields}}
    assert parse_record(None, orjson.dumps(submission)).image_url == url


def test_a_removed_submission_is_a_deletion_but_a_deleted_author_is_not():
    submission = {"id": "a", "title": "t", "author": "[deleted]"}
    assert parse_post(submission) == Post("a", "t")
    assert parse_post(submission | {"removed_by_category": "moderator"}) == Deletion(
        "a", removed=True
    )
    assert parse_post(submission | {"selftext": "[deleted]"}) == Deletion("a")


@pytest.mark.parametrize(
    "reference",
    [
        "abc12",
        "t3_abc12",
        "/r/x/comments/abc12/t/",
        "https://old.reddit.com/comments/abc12",
        "redd.it/abc12",
    ],
)
def test_a_reference_gives_its_id(reference):
    assert id_from_reference(reference) == "abc12"


def listing(posts, **style):
    children = [{"kind": "t3", "data": dataclasses.asdict(post)} for post in posts]
    data = {"after": "t3_x", "dist": 2, "facets": {}, "children": children, "before": None}
    return json.dumps({"kind": "Listing", "data": data}, **style)


@pytest.mark.parametrize(
    "content",
    [
        orjson.dumps(POSTS),
        orjson.dumps(POSTS, option=orjson.OPT_INDENT_2).decode().encode("utf-16"),
        b"\n".join(orjson.dumps(post, option=orjson.OPT_INDENT_2) for post in POSTS),
        listing(POSTS),
        listing(POSTS, indent=4, sort_keys=True),
        listing(POSTS[:1]) + "\n" + listing(POSTS[1:]),
        gzip.compress(table().encode()),
        lzma.compress(table().encode()),
        bz2.compress(table().encode()),
        zipped({"posts.csv": table(), "__MACOSX/._posts.csv": ""}),
        b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(table().encode()),
        zstd.compress(b"\n".join(map(orjson.dumps, POSTS))),
    ],
    ids=range(12),
)
def test_documents_and_compressed_files_give_the_same_posts(tmp_path, content):
    assert [post for _, post in read(tmp_path, content)] == POSTS


def test_a_dump_with_a_two_gigabyte_window_is_read(tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    content = compressor.compress(orjson.dumps(POSTS[0])) + compressor.flush()
    assert read(tmp_path, content) == [(1, POSTS[0])]


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_a_compressed_file_that_was_cut_says_so(tmp_path, compress):
    with pytest.raises(FeedsiftError, match="cut short"):
        read(tmp_path, compress(b"\n".join(map(orjson.dumps, POSTS)))[:-9])


def test_a_long_array_is_streamed_and_a_bad_item_costs_only_itself(tmp_path):
    items = [json.dumps({"id": f"p{n}", "title": "word " * 100}) for n in range(6000)]
    items[4000] = '{"id": "bad", "title": oops}'
    rows = read(tmp_path, "[\n  " + ",\n  ".join(items) + "\n]")
    assert [line for line, post in rows if isinstance(post, BadPost)] == [4002]
    assert [post.id for _, post in rows[4001:]] == [f"p{n}" for n in range(4001, 6000)]


@pytest.mark.parametrize("none", ["NA", "NULL", "None", "nan", "\\N", "#N/A", ""])
def test_a_cell_that_says_no_value_has_none(tmp_path, none):
    header = "id,title,url,removed_by_category,created_utc,image_url,deleted,selftext"
    assert read(tmp_path, f"{header}\nnan,t{f',{none}' * 6}") == [(2, Post("nan", "t"))]


def test_a_deleted_column_is_read_as_a_spreadsheet_writes_it(tmp_path):
    rows = read(tmp_path, "id,title,deleted\n1.0,t,TRUE\nb,,1\nc,t,False\n")
    assert [post for _, post in rows] == [Deletion("1"), Deletion("b"), Post("c", "t")]


def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path):
    ((_, error),) = read(tmp_path, "id;title\n1,20E+35;t\n")
    assert "a spreadsheet rounded the id" in str(error)


@given(st.text(st.characters(codec="utf-8", categories=["L", "S", "P"]), min_size=1, max_size=6))
def test_valid_utf8_is_always_utf8(tmp_path_factory, title):
    content = orjson.dumps({"id": "a", "title": title})
    assert read(tmp_path_factory.getbasetemp(), content) == [(1, Post("a", title))]


def test_another_encoding_costs_only_its_rows_until_it_is_named(tmp_path):
    content = table().encode("cp1252")
    (_, error), (_, second) = read(tmp_path, content)
    assert ("--encoding" in str(error), second) == (True, POSTS[1])
    assert [post for _, post in read(tmp_path, content, encoding="cp1252")] == POSTS


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
def test_two_stray_quotes_swallow_no_rows_between_them(tmp_path, delimiter):
    titles = ['"Nobody told me', "second", "third", 'It is 27"', "fifth"]
    lines = [["id", "title", "subreddit"], *([f"a{n}", t, "x"] for n, t in enumerate(titles))]
    rows = read(tmp_path, "\n".join(map(delimiter.join, lines)))
    assert [post.title for _, post in rows] == titles


def test_a_quoted_cell_keeps_its_lines_and_commas(tmp_path):
    assert read(tmp_path, 'id,title\na,"Hello\nworld, again"\n') == [
        (2, Post("a", "Hello\nworld, again"))
    ]


def test_json_as_python_and_javascript_write_it_is_read(tmp_path):
    line = b'{"id": "a", "title": "dog \\ud83d", "image_url": NaN, "flair": "\\ud83d"}'
    assert read(tmp_path, line) == [(1, Post("a", "dog ?"))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PAR1\x15\x04", "Parquet"),
        (zipped({"xl/workbook.xml": "", "other": ""}), "Excel workbook"),
        (zipped({"a.csv": "", "b.csv": ""}), "of 2 files"),
        (gzip.compress(bytes(257) + b"ustar\0"), "tar archive"),
    ],
    ids=range(4),
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, cause):
    with pytest.raises(FeedsiftError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("typed", [{"selftext": "[removed]"}, {"title": "[ Removed by Reddit ]"}])
def test_an_author_cannot_type_a_removal(typed):
    submission = {"id": "a", "title": "t", "author": "a-name", "is_robot_indexable": True, **typed}
    assert isinstance(parse_post(submission), Post)
    assert parse_post(submission | {"is_robot_indexable": False}) == Deletion("a")


def test_a_table_in_a_sites_own_shape_is_mapped(tmp_path):
    content = "Post ID;Headline;Photos\n7;A title;http://x.test/1 http://x.test/2\n"
    fields = {"id": '"Post ID"', "title": "headline", "images": "Photos"}
    post = Post("7", "A title", ("http://x.test/1", "http://x.test/2"))
    assert read(tmp_path, content, fields=fields) == [(2, post)]
