"""Banks and copies, through workers, the console and the real matcher on Triton."""

import json
import random
import shutil
from contextlib import closing

import pytest
import requests
from playwright.sync_api import expect

from benchmarks.matching import drawing
from feedsift.inference.repository import Repository
from feedsift.kafka.messages import entry_message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import Entry
from feedsift.stack.shipped_models import prepare_model
from tests.support import servers
from tests.support.network import encoded
from tests.support.pictures import scene
from tests.support.rig import eventually, json_lines

CLAIM = "Eating a raw onion before bed cures the flu overnight."
REWORDED = "Doctors hide it: a raw onion before bed will cure your flu overnight"
SHARK = "my old dog swims down the flooded highway near our town"


@pytest.fixture(scope="module")
def with_matcher(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matching")
    prepare_model(Repository(servers.CACHE / "model_repo"), "matcher")
    for model in (*repository.glob("tiny_*"), *(servers.CACHE / "model_repo").glob("matcher_*")):
        shutil.copytree(model, folder / "model_repo" / model.name)
    with servers.start_triton(folder / "model_repo", folder, "tiny", "matcher") as server:
        # With these thresholds, the model itself accuses nothing.
        yield {
            "triton": server.url,
            "matcher": "matcher",
            "review_threshold": 1,
            "flag_threshold": 1,
        }


def serve_pictures(host):
    chance = random.Random(0)
    host.bodies |= {
        name: encoded(change(scene(1), chance)) for name, change in drawing.CHANGES.items()
    }
    host.bodies |= {"same": encoded(scene(1)), "other": encoded(scene(2))}
    host.bodies["tweet"] = encoded(drawing.screenshot(None, chance, REWORDED))


def write_bank(folder):
    scene(1).save(folder / "known.png")
    rows = [
        {"id": "onion", "claim": CLAIM, "rating": "False", "url": "https://x.test/onion"},
        {
            "id": "water",
            "claim": "Water boils at a lower temperature on a high mountain.",
            "rating": "True",
        },
        {"id": "scene", "image": "known.png", "title": "<b>A made-up scene</b>"},
    ]
    (path := folder / "checks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def found(verdict):
    return verdict.action, [(match.kind, match.entry) for match in verdict.matches]


def test_a_bank_reaches_a_running_worker_and_earlier_posts(make_rig, with_matcher, tmp_path):
    rig = make_rig(**with_matcher)
    serve_pictures(rig.host)
    rig.worker()
    rig.send(rig.post("early", image="image/mirror"))
    assert rig.verdict("early")["matches"] == []
    bank = write_bank(tmp_path)
    for _ in ("first", "again"):
        assert rig.run("bank", "import", bank).returncode == 0
    counts = {"bank": "checks", "entries": 3, "claims": 2, "pictures": 1}
    assert json_lines(rig.run("bank", "list").stdout) == [counts]

    rig.send(
        *(rig.post(name, image=f"image/{name}") for name in (*drawing.CHANGES, "other", "tweet")),
        rig.post("title", image=None, title=REWORDED),
        rig.post("body", image=None, body=f"{'I was in my garden all day. ' * 9}{REWORDED}"),
        rig.post("true", image=None, title="Water boils at a lower temperature up on a mountain"),
        rig.post("topic", image=None, title="How do I grow onions in a small garden?"),
    )
    rig.wait_for_commits(11)
    expected = dict.fromkeys(drawing.CHANGES, ("review", [("image", "scene")]))
    expected |= dict.fromkeys(("tweet", "title", "body"), ("review", [("claim", "onion")]))
    expected |= {
        "true": ("allow", [("claim", "water")]),
        "other": ("allow", []),
        "topic": ("allow", []),
    }
    assert {name: found(rig.client.get(name)) for name in expected} == expected

    assert rig.run("bank", "remove", "checks", "onion").returncode == 0
    assert rig.run("rescore", "--since", "1h").returncode == 0
    rig.wait_for_commits(22)
    assert found(rig.client.get("early")) == ("review", [("image", "scene")])
    assert found(rig.client.get("title")) == ("allow", [])


def test_one_key_settles_every_repost_and_undo_brings_them_back(make_rig, with_matcher, page):
    rig = make_rig(**with_matcher)
    serve_pictures(rig.host)
    # Its vector is another encoder's, so each reader computes it again.
    old = {"encoders": "an earlier one", "picture_vector": bytes(7), "url": "https://x.test/check"}
    entry = Entry(
        bank="checks", id="scene", title="<b>Made up</b>", picture=encoded(scene(1)), **old
    )
    with closing(Sender(rig.settings, rig.settings.banks_topic)) as sender:
        sender.send([entry_message(rig.settings, entry)])
    wordings = [SHARK, "look at what the storm did", "is this real"]
    rig.send(
        *(
            rig.post(f"p{n}", title=wordings[n % 3], image=f"image/{name}")
            for n, name in enumerate([*drawing.CHANGES] * 2)
        )
    )
    rig.send(rig.post("lone", image="image/other"))
    rig.worker()
    page.goto(rig.console())
    rig.wait_for_commits(9)
    expect(page.locator("#queue small")).to_contain_text(["8 copies"])
    expect(page.locator("#matches")).to_contain_text("<b>Made up</b>")
    expect(page.locator("#matches a")).to_have_attribute("href", "https://x.test/check")
    expect(page.locator(".picture img[src]")).to_have_count(2)

    expect(page.locator("#confirm")).to_be_enabled()
    page.keyboard.press("b")
    expect(page.locator("#notice")).to_contain_text("in the bank")
    page.keyboard.press("c")
    eventually(lambda: page.title() and not rig.client.queue().verdicts)
    assert {rig.client.get(f"p{n}").action for n in range(8)} == {"flag"}
    page.keyboard.press("u")
    eventually(lambda: page.title() and len(rig.client.queue().verdicts) == 8)
    assert {rig.client.get(f"p{n}").action for n in range(8)} == {"review"}


def test_a_decision_settles_its_copies_and_no_other_post(make_rig):
    rig = make_rig(review_threshold=0, flag_threshold=1)
    serve_pictures(rig.host)
    url = f"{rig.console()}/api/reviews"
    rig.worker()

    def send(suffix):
        posts = {
            "copy": (f"RT @someone: {SHARK}!", "crop"),
            "new words": ("this photo of my old dog is not real at all", "same"),
            "other picture": (SHARK, "other"),
            "no picture": (SHARK, None),
            "short": ("my old cat", None),
        }
        done = rig.committed() + len(posts)
        ids = [f"{name}-{suffix}".replace(" ", "-") for name in posts]
        rig.send(
            *(
                rig.post(i, title=t, image=p and f"image/{p}")
                for i, (t, p) in zip(ids, posts.values(), strict=True)
            )
        )
        rig.wait_for_commits(done)

    def allowed():
        return sorted(verdict.id for verdict in rig.client.list(action="allow").verdicts)

    rig.send(rig.post("first", title=SHARK, image="image/same"), rig.post("brief", image=None))
    rig.wait_for_commits(2)
    send("queued")
    for name in ("first", "brief"):
        requests.put(f"{url}/{name}", json={"decision": "dismiss"}).raise_for_status()
    eventually(lambda: allowed() == ["brief", "copy-queued", "first"])
    send("later")
    eventually(lambda: allowed() == ["brief", "copy-later", "copy-queued", "first"])
    assert (rig.client.get("copy-later").label, rig.client.get("copy-later").is_queued) == (
        "true",
        False,
    )

    rig.send(rig.post("first", title=SHARK.replace("town", "city"), image="image/same"))
    eventually(lambda: "city" in rig.client.get("first").post.title)
    assert found(rig.client.get("first")) == ("allow", [("copy", "first")])
    requests.delete(f"{url}/first").raise_for_status()
    assert allowed() == ["brief"]

    rig.send(("brief", None))
    eventually(lambda: rig.run("bank", "list").stdout == "")
