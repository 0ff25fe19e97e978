"""The review page, in real Chromium, as one moderator and as two."""

import re
import uuid
from contextlib import closing

import pytest
import requests
from playwright.sync_api import expect

from feedsift.records.verdict import DeletionMarker
from tests.support.network import ImageHost, Proxy
from tests.support.rig import Rig, eventually
from tests.support.verdicts import verdict_of

MARKUP = "<img src=x onerror=alert(1)> <b> my old dog </b>"
TOKENS = {name: f"the-token-of-the-{name}" for name in ("day-shift", "night-shift")}


@pytest.fixture(scope="module")
def served(tmp_path_factory, kafka, redis, triton):
    """One console serves all these tests, since it takes seconds to start."""
    addresses = {"kafka": kafka, "redis": redis.url, "triton": triton.url}
    with (
        ImageHost() as host,
        closing(Rig(tmp_path_factory.mktemp("page"), host, **addresses)) as rig,
    ):
        rig.url = rig.console(console_moderators=TOKENS, console_readers={"audit": "a" * 16})
        yield rig


@pytest.fixture
def rig(served):
    with served.store.connected() as client:
        for key in client.keys(f"{served.settings.redis_prefix}:*"):
            client.delete(key)
    return served


def queue(rig, *names, **post):
    for number, name in enumerate(names):
        # Words of its own keep it from being a copy of a post that an earlier test decided.
        body = uuid.uuid4().bytes.hex(" ", 2)
        rig.store.write([verdict_of(name, "flag", risk=0.9 - number / 1000, body=body, **post)])


def sign_in(page, url, token=TOKENS["day-shift"]):
    page.goto(url)
    give_token(page, token)
    return page


def give_token(page, token):
    page.get_by_label("Your token").fill(token)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def shows(page, name):
    expect(page.locator("#title")).to_have_text(f"Title of {name}")
    expect(page.locator("#confirm")).to_be_enabled()


def press(page, key, on):
    shows(page, on)
    page.keyboard.press(key)


def saved(page):
    expect(page.locator("#saves li")).to_have_count(0)


def deciders(rig):
    return {v.id: v.review.by for v in rig.client.list(decided=True, limit=100).verdicts}


def as_night_shift(rig, post_id, **choice):
    headers = {"Authorization": f"Bearer {TOKENS['night-shift']}"}
    requests.put(
        f"{rig.url}/api/reviews/{post_id}", json=choice, headers=headers
    ).raise_for_status()


def test_a_moderator_works_through_the_queue_by_keyboard(rig, page):
    post = {"title": f"{MARKUP} &amp; me", "image_url": rig.host.url("image/0")}
    rig.store.write([verdict_of("first", "flag", risk=0.95, permalink="javascript:1", **post)])
    queue(rig, "second", "third")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    sign_in(page, rig.url)
    expect(page.locator("#why")).to_contain_text("Words that weighed most")
    expect(page.locator("#title")).to_have_text(f"{MARKUP} & me")
    expect(page.locator("#title img, #title b, #queue img, #origin a")).to_have_count(0)
    expect(page.locator("#queued")).to_have_text("3")
    expect(page.locator("#problems")).to_contain_text("No worker is running")
    expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 96)
    expect(page.locator(".picture img")).to_have_css("filter", "blur(36px)")
    page.keyboard.press("i")
    expect(page.locator(".picture img")).to_have_css("filter", "none")

    expect(page.locator("#confirm")).to_be_enabled()
    page.keyboard.press("c")
    press(page, "d", on="second")
    press(page, "n", on="third")
    page.keyboard.type("a <b>bot</b> wrote this")
    page.keyboard.press("Escape")
    page.keyboard.press("4")
    expect(page.locator("#summary")).to_contain_text("Nothing is waiting")
    outcomes = [(v["action"], v["label"]) for v in map(rig.cached, ("first", "second", "third"))]
    assert outcomes == [("flag", "satire"), ("allow", "true"), ("flag", "imposter")]

    page.get_by_role("button", name="Undo").click()
    shows(page, "third")
    saved(page)
    assert (rig.cached("third")["label"], rig.cached("third")["review"]) == ("satire", None)
    page.reload()
    steps = [
        re.compile("day-shift labelled it imposter.*a <b>bot</b> wrote this"),
        "took that back",
    ]
    expect(page.locator("#history li")).to_contain_text(steps)
    assert all(address.removeprefix("blob:").startswith(rig.url) for address in requested)


def test_two_moderators_get_different_posts_and_overwrite_nothing(rig, page):
    queue(rig, "a", "b", "c")
    shows(sign_in(page, rig.url), "a")
    other = sign_in(page.context.new_page(), rig.url, TOKENS["night-shift"])
    press(other, "k", on="b")
    expect(other.locator("#holder")).to_have_text("day-shift has this post open")
    # The second page does not hear of the first decision before it sends its own.
    other.route("**/api/lookup", lambda route: route.abort())
    press(page, "c", on="a")
    saved(page)
    press(other, "d", on="a")
    refusal = "Not saved: “Title of a”: day-shift has already confirmed it as satire"
    expect(other.locator("#saves")).to_contain_text(refusal)

    as_night_shift(rig, "a", decision="dismiss", sequence=1)
    page.keyboard.press("u")
    expect(page.locator("#saves")).to_contain_text("only night-shift can undo")
    assert deciders(rig) == {"a": "night-shift"}


def test_a_post_that_changes_stays_in_place_until_that_is_acknowledged(rig, page):
    queue(rig, "a", "b", "c")
    sign_in(page, rig.url)
    edit = verdict_of("a", "flag", risk=0.99, offset=1, title="Title of an edit")
    deletion = DeletionMarker(id="a", revision=(2, 0), deleted=True)
    for shown, change, mark in (
        ("a", lambda: rig.store.write([edit]), "edited"),
        ("an edit", lambda: rig.store.write([deletion]), "deleted"),
        ("b", lambda: as_night_shift(rig, "b", decision="confirm"), "night-shift has decided"),
    ):
        shows(page, shown)
        change()
        expect(page.locator("#changed")).to_contain_text(mark)
        page.keyboard.press("d")
        expect(page.locator("#title")).to_have_text(f"Title of {shown}")
        page.keyboard.press("a")
    shows(page, "c")
    assert deciders(rig) == {"b": "night-shift"}
    assert "Title of an edit" not in page.content()


def test_saves_do_not_wait_behind_images(rig, page):
    names = [f"p{n}" for n in range(9)]
    for name in names:
        queue(rig, name, images=[rig.host.url(f"held/0?{name}-{n}") for n in range(4)])
    sign_in(page, rig.url)
    for name in reversed(names):
        press(page, "c", on=name)
    page.reload()
    saved(page)
    assert sorted(deciders(rig)) == names
    # Left to time out, these downloads would make the console skip the host in later tests.
    rig.host.released.set()


def test_a_save_that_fails_is_named_and_kept_and_undo_spares_the_one_before(rig, page):
    queue(rig, "a", "b", "c", "d")
    press(sign_in(page, rig.url), "c", on="a")
    saved(page)
    page.route("**/reviews/b", lambda route: route.fulfill(status=422, json={"detail": "no"}))
    press(page, "c", on="b")
    expect(page.locator("#saves")).to_contain_text("Not saved: “Title of b”")
    page.keyboard.press("u")
    page.locator("#saves").get_by_role("button", name="Close").click()

    # This one is stored, but its answer is lost.
    page.route("**/reviews/c", lambda route: route.fetch() and route.abort())
    press(page, "j", on="b")
    press(page, "d", on="c")
    expect(page.locator("#saves")).to_contain_text(re.compile("Saving “Title of c”.*Trying again"))
    page.reload()
    expect(page.locator("#saves")).to_contain_text("Title of c")
    page.unroute("**/reviews/c")
    saved(page)
    assert (sorted(deciders(rig)), rig.cached("c")["sequence"]) == (["a", "c"], 1)


def test_one_gesture_makes_one_decision_or_none(rig, page):
    queue(rig, "a", "b", "c")
    held = []
    page.route("**/reasons/b", lambda route: held.append(route))
    shows(sign_in(page, rig.url), "a")
    page.locator("#dismiss").dblclick(delay=200)
    shows(page, "b")
    before = page.locator("#scores").bounding_box()
    held[0].continue_()
    expect(page.locator("#why li")).to_have_count(3)
    assert page.locator("#scores").bounding_box() == before

    page.get_by_label("Label", exact=True).focus()
    page.keyboard.type("misleading", delay=100)
    expect(page.locator("#summary")).to_have_text("These filters fit 0 of 2 waiting posts")
    expect(page.get_by_label("Label", exact=True)).to_be_focused()
    assert list(deciders(rig)) == ["a"]


def test_posts_are_found_and_changed_and_the_address_keeps_the_view(rig, page):
    queue(rig, *(f"p{n}" for n in range(55)), subreddit="pics")
    link = "https://forum.test/t/1"
    rig.store.write([verdict_of("fine", author="someone", permalink=link)])
    sign_in(page, f"{rig.url}/#subreddit=pics&post=p49")
    press(page, "j", on="p49")
    shows(page, "p50")
    page.locator("#queue button").nth(2).focus()
    page.keyboard.press("j")
    expect(page.locator("#queue button").nth(2)).to_be_focused()
    page.reload()
    shows(page, "p51")
    expect(page.locator("#summary")).to_have_text("These filters fit 55 of 55 waiting posts")

    page.get_by_label("Community").fill("")
    for text in ("p7", link, "p8", "u/someone"):
        page.get_by_label("Find").fill(text)
        page.keyboard.press("Enter")
        shows(page, text if text.startswith("p") else "fine")
    page.keyboard.press("Escape")
    page.keyboard.press("c")
    expect(page.locator("#notice")).to_contain_text("no label to confirm")
    page.keyboard.press("5")
    expect(page.locator("#badge")).to_have_text("Flagged · Manipulated")

    page.get_by_label("Find").fill("")
    page.get_by_label("View", exact=True).select_option("decided")
    expect(page.locator("#summary")).to_have_text("1 decided")
    page.locator("#dismiss").click()
    eventually(lambda: page.title() and rig.cached("fine")["label"] == "true")


def test_trying_a_post_explains_it_and_names_a_file_that_is_no_image(rig, page):
    queue(rig, "a", image_url=rig.host.url("status/404"))
    press(sign_in(page, rig.url), "t", on="a")
    expect(page.locator(".picture")).to_contain_text("its host no longer has it")
    page.get_by_label("Title", exact=True).fill("my old dog")
    for content, said in ((rig.host.bodies["1"], "title alone gives"), (b"text", "not an image")):
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content}
        page.get_by_label("or image file").set_input_files(file)
        page.get_by_role("button", name="Judge").click()
        expect(page.locator("#trial")).to_contain_text(re.compile(f"{said}.*weighed most"))


def test_figures_do_not_look_live_while_the_console_is_away(rig, page):
    queue(rig, "a")
    with Proxy(int(rig.url.rpartition(":")[2])) as line:
        shows(sign_in(page, f"http://localhost:{line.port}"), "a")
        line.cut()
        expect(page.locator("#problems")).to_contain_text("Not up to date")
        expect(page.locator("#queued")).not_to_have_text("1")
        line.restore()
        expect(page.locator("#queued")).to_have_text("1")


def test_on_a_phone_the_next_title_is_in_view_and_a_reader_gets_no_buttons(rig, page):
    for name in "ba":
        post = {
            "body": f"line{name}\n" * 30,
            "image_url": rig.host.url(f"image/{int(name == 'a')}"),
        }
        rig.store.write([verdict_of(name, "flag", risk=0.9 if name == "a" else 0.8, **post)])
    page.set_viewport_size({"width": 375, "height": 600})
    shows(sign_in(page, rig.url), "a")
    page.locator("#why").scroll_into_view_if_needed()
    expect(page.locator("#title")).not_to_be_in_viewport()
    page.locator("#dismiss").click()
    shows(page, "b")
    expect(page.locator("#title")).to_be_in_viewport(ratio=1)

    saved(page)
    page.get_by_role("button", name="Sign out").click()
    rig.store.write([verdict_of("b", "flag", offset=1, title="x" * 300)])
    give_token(page, "wröng")
    expect(page.locator("#refused")).to_be_visible()
    give_token(page, "a" * 16)
    expect(page.locator("#title")).to_have_text("x" * 300)
    expect(page.locator("#confirm")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
