"""The review page, in real Chromium."""

from playwright.sync_api import expect

from feedsift.records.verdict import DeletionMarker
from tests.support.rig import eventually
from tests.support.verdicts import verdict_of

MARKUP = "<img src=x onerror=alert(1)> <b> my old dog </b>"


def test_a_moderator_works_through_the_queue_by_keyboard(rig, page):
    picture = rig.host.url("image/0")
    rig.store.write(
        [
            verdict_of(
                "first", "flag", risk=0.9, title=MARKUP, image_url=picture, permalink="javascript:1"
            ),
            verdict_of("second", "flag", risk=0.8, subreddit="pics"),
            verdict_of("third", "review", risk=0.2),
            verdict_of("fourth", "review", risk=0.1, subreddit="pics"),
        ]
    )
    url, requested = rig.console(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url)
    expect(page.locator("#why")).to_contain_text("Words that weighed most")
    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator("#title img, #title b, #queue img, #origin a")).to_have_count(0)
    expect(page.locator("#queued")).to_have_text("4")
    expect(page.locator(".picture img")).to_have_js_property("naturalWidth", 96)
    expect(page.locator(".picture img")).to_have_css("filter", "blur(36px)")
    page.keyboard.press("i")
    expect(page.locator(".picture img")).to_have_css("filter", "none")

    page.keyboard.type("cd4")
    eventually(lambda: page.title() and rig.cached("third")["review"])
    outcomes = [(v["action"], v["label"]) for v in map(rig.cached, ("first", "second", "third"))]
    assert outcomes == [("flag", "satire"), ("allow", "true"), ("flag", "imposter")]
    page.keyboard.press("u")
    expect(page.locator("#title")).to_have_text("Title of third")
    assert (rig.cached("third")["action"], rig.cached("third")["review"]) == ("review", None)

    page.get_by_label("Community").fill("pics")
    page.keyboard.press("Enter")
    expect(page.locator("#queue b")).to_have_text(["Title of fourth"])
    rig.store.write([DeletionMarker(id="fourth", revision=(2, 0), deleted=True)])
    expect(page.locator("#empty")).to_be_visible()
    assert "Title of fourth" not in page.content()

    page.keyboard.press("t")
    page.get_by_label("Title", exact=True).fill("my old bird")
    page.get_by_label("or image file").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": rig.host.bodies["1"]}
    )
    page.get_by_role("button", name="Judge").click()
    expect(page.locator("#trial .meta")).to_contain_text("Misleading")
    assert all(address.removeprefix("blob:").startswith(url) for address in requested)


def test_a_reader_signs_in_on_a_phone_and_gets_no_buttons(rig, page):
    rig.store.write([verdict_of("p", "flag", title="x" * 300)])
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(rig.console(console_readers={"audit": "a-token-that-reads"}))
    page.get_by_label("Your token").fill("a-token-that-reads")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text("x" * 300)
    expect(page.locator("#confirm")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
