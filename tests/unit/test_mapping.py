"""Records in a site's own shape, and the live sources' own."""

import orjson
import pytest

from feedsift.errors import BadPost, FeedsiftError
from feedsift.kafka.posts import PostDecoder
from feedsift.producer.sources.bluesky_events import fields_of
from feedsift.producer.sources.lemmy import Lemmy
from feedsift.producer.sources.reddit import Reddit
from feedsift.records.post import KEPT_BODY_CHARS, Deletion, Post, parse_post
from feedsift.settings import Settings

ROW = {
    "pk": 7,
    "text": "A title",
    "media": [{"url": "http://x.test/1"}, {"url": "http://x.test/2"}],
}
FIELDS = {"id": "pk", "title": "text", "images": "media[].url"}
POST = Post("7", "A title", ("http://x.test/1", "http://x.test/2"))


def parse(record, key=None, fields=FIELDS):
    return PostDecoder(Settings(fields=fields)).parse(key, record and orjson.dumps(record))


@pytest.mark.parametrize("prefix", ["", "after.", "payload.after."])
def test_a_debezium_row_is_found_however_its_path_is_written(prefix):
    fields = {name: prefix + path for name, path in FIELDS.items()}
    for op, before, after, expected in [
        ("u", ROW, ROW, POST),
        ("d", {"pk": 7}, None, Deletion("7")),
    ]:
        event = {"op": op, "before": before, "after": after, "source": {}}
        assert parse({"schema": {}, "payload": event}, fields=fields) == expected
    key = orjson.dumps({"schema": {}, "payload": {"pk": 7}})
    assert parse(None, key, fields) == Deletion("7")


def test_a_flattened_debezium_row_says_that_it_was_deleted():
    assert parse(ROW | {"__deleted": "false"}) == POST
    assert parse(ROW | {"__deleted": "true"}) == Deletion("7")


def test_what_feedsift_itself_sent_is_not_mapped_again():
    for sent in (POST, Deletion("7"), Deletion.of_author("a name")):
        assert parse(orjson.loads(sent.to_json())) == sent


@pytest.mark.parametrize(
    ("fields", "cause"), [({"titel": "a"}, "maps `titel`"), ({"id": "a[["}, "`fields.id` is not")]
)
def test_a_bad_mapping_is_refused_at_the_start(fields, cause):
    with pytest.raises(FeedsiftError, match=cause):
        PostDecoder(Settings(fields=fields))


def test_an_expression_that_fails_costs_one_post_and_repeats_no_text():
    with pytest.raises(BadPost, match="the mapping of `title` failed") as caught:
        parse(ROW, fields=FIELDS | {"title": "abs(text)"})
    assert "A title" not in str(caught.value)


def test_any_one_of_title_body_and_image_makes_a_post():
    assert parse_post({"id": "a", "images": ["http://x.test/1"]}).image_url == "http://x.test/1"
    assert len(parse_post({"id": "a", "body": "word " * 9000}).body) <= KEPT_BODY_CHARS


def test_a_new_fields_name_that_a_site_uses_for_something_else_refuses_no_post():
    record = {"id": "a", "title": "t", "author": {"id": 1}, "body": [], "link": 1.5, "images": 2}
    assert parse_post(record | {"subreddit": "/r/pics/"}) == Post("a", "t", subreddit="pics")


def blob(name):
    return {"ref": {"$link": name}}


def bluesky(embed, text=""):
    commit = {"rkey": "k", "cid": "bafy1", "record": {"text": text, "embed": embed}}
    return parse_post(
        fields_of({"did": "did:plc:x", "time_us": 1_800_000_000_000_000, "commit": commit})
    )


def test_a_bluesky_post_is_taken_whole():
    items = [{"image": blob(f"b{n}"), "alt": f"Alt {n}"} for n in range(2)]
    post = bluesky({"media": {"items": items}}, "Look")
    assert (post.title, post.body, post.cid, post.author) == (
        "Look",
        "Alt 0\n\nAlt 1",
        "bafy1",
        "did:plc:x",
    )
    assert [url.rpartition("/")[2] for url in post.images] == ["b0@jpeg", "b1@jpeg"]
    video = bluesky({"video": blob("v")})
    assert video.images == ("https://video.bsky.app/watch/did%3Aplc%3Ax/v/thumbnail.jpg",)
    card = bluesky(
        {"external": {"uri": "http://x.test", "title": "T", "description": "D", "thumb": blob("t")}}
    )
    assert (card.title, card.body, card.link, len(card.images)) == ("T", "D", "http://x.test", 1)


def test_a_deleted_bluesky_account_is_passed_on():
    event = {"did": "did:plc:x", "time_us": 1, "account": {"active": False, "status": "deleted"}}
    assert parse_post(fields_of(event)) == Deletion.of_author("did:plc:x")


def test_a_lemmy_post_keeps_its_full_image_in_case_the_thumbnail_fails():
    fields = {
        "id": 1,
        "name": "t",
        "body": "b",
        "url": "http://x.test/a.png",
        "thumbnail_url": "http://y.test/t",
    }
    view = {"post": fields, "creator": {"name": "a", "actor_id": "https://z.test/u/a"}}
    (post,) = Lemmy(Settings(), None)._posts([view])
    assert (post.images, post.image_fallback) == (("http://y.test/t",), "http://x.test/a.png")
    assert (post.body, post.author) == ("b", "a@z.test")


def test_reddit_is_told_who_runs_the_client():
    key = {"reddit_client_id": "id", "reddit_client_secret": "secret"}
    agent = Reddit(Settings(**key, reddit_username="u/a-name"), None)._session.headers["User-Agent"]
    assert agent.startswith("server:feedsift:") and agent.endswith(" (by /u/a-name)")
    with pytest.raises(FeedsiftError, match="FEEDSIFT_REDDIT_USERNAME"):
        Reddit(Settings(**key, reddit_user_agent="a bot"), None)
