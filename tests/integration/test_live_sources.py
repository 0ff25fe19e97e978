"""`feedsift produce lemmy|reddit|bluesky`, against local servers that behave like those."""

import json
import signal

import pytest
from aiohttp import web

from feedsift.producer.sources.bluesky import MAX_EVENT_BYTES
from feedsift.producer.sources.files import Pace
from feedsift.records.post import Post
from feedsift.stack.processes import feedsift_command
from tests.support import servers, services
from tests.support.rig import eventually, wait_for_log


def follow(rig, *arguments, **values):
    command = feedsift_command("produce", *arguments)
    return rig.start(command, state_dir=rig.folder / "state", poll_seconds=0.1, **values)


def sent(rig, count):
    """Waits for this many records, and gives each post's key with its title."""
    eventually(lambda: len(rig.records("posts")) >= count, what=f"{count} records")
    return sorted((key, post.get("title")) for key, post in keyed(rig) if not post.get("removed"))


def removed(rig):
    return [key for key, post in keyed(rig) if post.get("removed")]


def keyed(rig):
    return [(r.key.decode(), json.loads(r.value)) for r in rig.records("posts") if r.value]


def deleted(rig):
    return [record.key.decode() for record in rig.records("posts") if record.value is None]


def settle(site):
    """Lets two more polls go by, in which a repeat would be sent."""
    before = len(site.requests)
    eventually(lambda: len(site.requests) > before + 5)


def reddit_settings(site, secret="secret"):
    urls = {"reddit_api_url": site.url, "reddit_token_url": f"{site.url}/token"}
    return urls | {
        "reddit_client_id": "id",
        "reddit_client_secret": secret,
        "reddit_username": "u/a-moderator",
    }


def test_reddit_resumes_without_loss_or_repeats_and_passes_deletions_on(rig):
    with services.Reddit() as site:
        site.add(20)
        with follow(rig, "reddit", "--community", "pics", **reddit_settings(site)):
            sent(rig, 20)
            site.token = "second"
            site.failures = [web.Response(status=503)]
            site.posts[3]["removed_by_category"] = "deleted"
            assert eventually(lambda: deleted(rig)) == ["r3"]
            settle(site)
        site.add(350)
        producer = follow(rig, "reddit", "--community", "pics", **reddit_settings(site))
        sent(rig, 371), settle(site)
        assert sent(rig, 371) == sorted((f"r{n}", f"Post {n}") for n in range(370))
        assert "gap" not in producer.log.read_text()
        site.add(1200)
        wait_for_log(producer, "gap")


def test_reddit_waits_when_its_rate_limit_is_used_up(rig):
    with services.Reddit() as site:
        site.remaining, site.reset = "0.0", "2"
        follow(rig, "reddit", "--community", "pics", **reddit_settings(site))
        eventually(lambda: len(site.requests) >= 3)
        assert site.requests[2][0] - site.requests[1][0] >= 2


@pytest.mark.parametrize(
    ("community", "secret", "cause"),
    [("pics", "wrong", "refused"), ("typo", "secret", "misspelled")],
)
def test_reddit_names_a_wrong_key_or_subreddit(rig, community, secret, cause):
    with services.Reddit() as site:
        producer = follow(rig, "reddit", "--community", community, **reddit_settings(site, secret))
        assert producer.process.wait(60) == 2
        assert cause in producer.log.read_text()


@pytest.mark.parametrize("version", ["0.19", "1.0"])
def test_lemmy_pages_back_past_a_pinned_post_and_passes_edits_on(rig, version):
    with services.Lemmy(version) as site:
        site.add(10)
        with follow(rig, "lemmy", lemmy_url=site.url):
            sent(rig, 10), settle(site)
        site.add(160)
        site.posts[9]["name"] = "Edited"
        site.posts[5]["removed"] = True
        site.failures = [web.json_response({"error": "rate_limit_error"}, status=400)]
        follow(rig, "lemmy", lemmy_url=site.url)
        sent(rig, 171), settle(site)
        prefix = f"lemmy:127.0.0.1:{site.port}"
        wanted = [(f"{prefix}:{n}", f"Post {n}") for n in range(170)] + [(f"{prefix}:9", "Edited")]
        assert sent(rig, 171) == sorted(wanted)
        assert removed(rig) == ([f"{prefix}:5"] if version == "0.19" else [])
        post = next(json.loads(r.value) for r in rig.records("posts") if r.key.endswith(b":7"))
        assert (post["image_url"], post["subreddit"]) == ("https://x.test/7.webp", "pics")
        assert post["created_utc"] == services.START + 70


@pytest.mark.parametrize(("version", "community"), [("0.19", None), ("1.0", "pics")])
def test_lemmy_reads_posts_that_federate_late_and_outlasts_failed_queries(rig, version, community):
    options = ("--community", community) if community else ()
    with services.Lemmy(version) as site:
        site.add(150)
        with follow(rig, "lemmy", *options, lemmy_url=site.url):
            sent(rig, 50), settle(site)
        site.add(120)
        # Backdated by an edit, and the last of its page.
        site.posts[221]["published"] = site.posts[1]["published"]
        site.failures = [site.not_found("couldnt_get_posts") for _ in range(2)]
        producer = follow(rig, "lemmy", *options, lemmy_url=site.url)
        sent(rig, 170)
        site.failures = [site.not_found("couldnt_get_posts") for _ in range(2)]
        # One late post is followed by a listed one. The others are not, and one is elsewhere.
        late = {"published": site.posts[2]["published"], "sorted_at": 2}
        site.posts += [site.make(271) | late, site.make(272), site.make(273) | late]
        site.posts += [site.make(274) | late | {"community": "elsewhere"}]
        numbers = [0, *range(101, 270), 271, 272, 273, *([] if community else [274])]
        eventually(lambda: {f"Post {n}" for n in numbers} <= {t for _, t in sent(rig, 0)})
        settle(site)
        titles = [title for _, title in sent(rig, 0)]
        assert len(titles) == len(set(titles)) and ("Post 274" in titles) == (not community)
        producer.check()


def test_lemmy_names_a_misspelled_community(rig):
    with services.Lemmy("1.0") as site:
        site.add(5)
        assert follow(rig, "lemmy", "--community", "typo", lemmy_url=site.url).process.wait(60) == 2


@pytest.mark.parametrize("obeys_size_limit", [True, False])
def test_bluesky_reads_a_large_event_and_gets_past_one_over_the_limit(rig, obeys_size_limit):
    with services.Jetstream() as site:
        site.obeys_size_limit = obeys_size_limit
        site.add(8)
        site.posts[2]["commit"]["record"]["padding"] = "x" * 5 * 2**20
        site.posts[4]["commit"]["record"]["padding"] = "x" * MAX_EVENT_BYTES
        site.posts[4]["time_us"] = site.posts[3]["time_us"] + 50
        producer = follow(rig, "bluesky", bluesky_url=site.url.replace("http", "ws"))
        assert [title for _, title in sent(rig, 7)] == [f"Post {n}" for n in range(8) if n != 4]
        assert "gap" in producer.log.read_text()


def test_bluesky_reconnects_from_its_cursor_and_drops_the_overlap(rig):
    with services.Jetstream() as site:
        site.hang_up_after = 40
        site.add(100)
        embed = {"media": {"images": [{"alt": "A cat", "image": {"ref": {"$link": "cid1"}}}]}}
        site.posts += [
            site.make(100, record={"text": "", "embed": embed}),
            site.make(101, record={"text": "A reply", "reply": {"parent": {}}}),
            site.make(102, operation="delete", rkey="k7", record=None),
        ]
        follow(rig, "bluesky", bluesky_url=site.url.replace("http", "ws"))
        wanted = [(f"bsky:did:plc:x:k{n}", f"Post {n}") for n in range(100)]
        assert sent(rig, 102) == sorted([*wanted, ("bsky:did:plc:x:k100", "A cat")])
        assert (deleted(rig), len(site.requests) > 2) == (["bsky:did:plc:x:k7"], True)
        image = b"https://cdn.bsky.app/img/feed_thumbnail/plain/did:plc:x/cid1@jpeg"
        assert any(image in (record.value or b"") for record in rig.records("posts"))


def test_the_cursor_does_not_move_until_kafka_has_acknowledged(make_rig, tmp_path):
    with (
        servers.evicting_broker(tmp_path) as (address, proxy),
        services.Lemmy("0.19") as site,
        make_rig(kafka=address) as rig,
    ):
        site.add(10)
        producer = follow(rig, "lemmy", lemmy_url=site.url, connect_seconds=1)
        sent(rig, 10), settle(site)
        proxy.cut()
        site.add(10)
        wait_for_log(producer, "waiting for a service")
        producer.stop(signal.SIGKILL)
        proxy.restore()
        follow(rig, "lemmy", lemmy_url=site.url)
        assert len(sent(rig, 20)) == 20


def test_a_file_is_paced_by_a_rate_or_by_its_own_times(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("time.sleep", lambda seconds: clock.append(clock.pop() + seconds))

    def times(pace):
        start = clock[0]
        posts = [Post("a", "t", created_utc=created) for created in (1000, 1060, 1030, None, 1120)]
        return [pace.wait_for(post) or round(clock[0] - start, 6) for post in posts]

    assert times(Pace(4, None)) == [0, 0.25, 0.5, 0.75, 1]
    assert times(Pace(None, 60)) == [0, 1, 1, 1, 2]
