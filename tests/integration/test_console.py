"""The HTTP API, and what a moderator's decision does everywhere else."""

import base64
import json
import socket

import pytest
import requests
from redis import Redis

from feedsift.models.data.dataset import read_examples
from feedsift.stack.processes import LOOPBACK
from tests.support.rig import json_lines
from tests.support.verdicts import verdict_of

READ, REVIEW = "a-token-that-reads", "a-token-that-reviews"
TOKENS = {"console_readers": {"audit": READ}, "console_moderators": {"day-shift": REVIEW}}


def as_holder(token):
    return {"Authorization": f"Bearer {token}"}


def test_a_post_sent_to_the_api_gets_its_own_verdict_back(rig):
    api = f"{rig.console()}/api"
    assert requests.post(f"{api}/posts", json=rig.post("a/b")).status_code == 202
    assert requests.get(f"{api}/verdicts/a/b").status_code == 404
    rig.worker()
    assert requests.get(f"{api}/verdicts/a/b?wait=60").json() == rig.cached("a/b")
    with requests.get(f"{api}/follow", stream=True, timeout=60) as feed:
        edited = requests.post(f"{api}/posts?wait=60", json=rig.post("a/b", 1)).json()["verdict"]
        assert edited["post"]["title"] == "my old dog"
        assert json.loads(next(feed.iter_lines(1))) == edited
    assert requests.post(f"{api}/lookup", json={"ids": ["x", "a/b"]}).json() == [None, edited]
    assert requests.get(f"{api}/verdicts?limit=5").json()["verdicts"] == [edited]
    assert "no `title`" in requests.post(f"{api}/posts", json={"id": "x"}).json()["detail"]
    assert "/api/queue" in requests.get(api.replace("/api", "/openapi.json")).json()["paths"]

    reasons = requests.get(f"{api}/reasons/a/b").json()
    assert max(reasons["words"], key=lambda word: word["weight"])["text"] == "dog"
    assert reasons["title_risk"] + reasons["image_effect"] == pytest.approx(edited["risk"])
    upload = base64.b64encode(rig.host.bodies["0"]).decode()
    trial = requests.post(f"{api}/try", json={"title": "my old dog", "image_base64": upload}).json()
    assert (trial["scores"], rig.cached("trial")) == (
        pytest.approx(edited["scores"], abs=1e-4),
        None,
    )


def test_a_decision_outlasts_a_replay_a_new_model_and_the_loss_of_redis(
    rig, workshop, checkpoint, tmp_path
):
    api = f"{rig.console(**TOKENS)}/api"
    posts = [
        # Each has words of its own, or one decision would settle them all.
        rig.post(name, 1, body=f"{name} {name}-again {name}-too")
        for name in ("dismissed", "relabelled", "undone", "edited", "deleted", "waiting")
    ]
    rig.send(*posts)
    worker = rig.worker()
    rig.wait_for_commits(6)
    original = rig.cached("undone")

    def review(post_id, method="PUT", **choice):
        return requests.request(
            method, f"{api}/reviews/{post_id}", json=choice, headers=as_holder(REVIEW)
        )

    def state():
        outcomes = {post["id"]: rig.cached(post["id"]) for post in posts}
        queue = sorted(v["id"] for v in json_lines(rig.run("verdict", "--queue").stdout))
        return {
            i: (v["action"], v["label"], v["review"]["by"])
            for i, v in outcomes.items()
            if v.get("review")
        }, queue

    assert review("waiting", decision="dismiss", revision=[1, 1]).status_code == 409
    for post_id in ("dismissed", "undone", "edited", "deleted"):
        assert review(post_id, decision="dismiss").json() == rig.cached(post_id)
    review("relabelled", decision="relabel", label="satire")
    assert review("undone", "DELETE").json() == original | {"sequence": 2}
    worker.stop()

    workshop.export(checkpoint, "next")
    rig.send(*posts[:3], rig.post("edited", 2), ("deleted", None))
    rig.worker(model="next", engine="local")
    rig.wait_for_commits(11)
    decided = {
        "dismissed": ("allow", "true", "day-shift"),
        "relabelled": ("flag", "satire", "day-shift"),
    }
    expected = decided, ["edited", "undone", "waiting"]
    assert state() == expected
    assert rig.cached("dismissed")["model"].startswith("next")
    assert {v["id"]: v for v in rig.published()} == {
        post["id"]: rig.cached(post["id"]) for post in posts
    }

    raw = Redis.from_url(rig.settings.redis)
    keys = raw.keys(f"{rig.settings.redis_prefix}:*")
    assert not any(b"my old" in raw.get(key) for key in keys if key.endswith(b":deleted"))
    raw.delete(*keys)
    assert rig.run("worker", "--rebuild-cache").returncode == 0
    assert state() == expected

    (file := tmp_path / "decisions.jsonl").write_text(rig.run("decisions").stdout)
    labels = {example.post.id: example.label for example in read_examples(file, 6)}
    assert labels == {"dismissed": 0, "relabelled": 1, "edited": 0}


def test_reading_and_reviewing_are_separate_rights(rig):
    url = rig.console(**TOKENS)
    rig.store.write([verdict_of("p", "flag")])
    for path, methods in requests.get(f"{url}/openapi.json").json()["paths"].items():
        for method in methods:
            target = url + path.replace("{post}", "p")
            for headers in ({}, as_holder("wrong")):
                assert requests.request(method, target, json={}, headers=headers).status_code == 401
            if method != "get" and path != "/api/lookup":
                assert (
                    requests.request(method, target, json={}, headers=as_holder(READ)).status_code
                    == 403
                )
    assert requests.get(f"{url}/api/verdicts/p", headers=as_holder(READ)).json()["review"] is None


def test_other_sites_hosts_and_large_bodies_are_refused(rig):
    url = rig.console()
    rig.store.write([verdict_of("p", "flag", image_url=f"{url}/icon.svg")])

    def status(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.put(
            f"{url}/api/reviews/p", json={"decision": "dismiss"}, headers=named
        ).status_code

    assert status(Host="elsewhere.test") == 400
    assert {
        status(Origin="https://elsewhere.test"),
        status(Origin="null"),
        status(Sec_Fetch_Site="same-site"),
    } == {403}
    assert requests.post(f"{url}/api/posts", data=iter([b"{}"])).status_code == 411
    with socket.create_connection((LOOPBACK, int(url.rpartition(":")[2]))) as connection:
        connection.sendall(
            b"POST /api/posts HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(100)
    assert requests.get(f"{url}/api/images/p").json() == {"detail": "blocked"}
    assert rig.cached("p")["review"] is None
    assert status(Origin=url) == 200
    headers = requests.get(url).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert headers["Referrer-Policy"] == "no-referrer"


def test_a_public_address_needs_a_token(rig):
    # Imported, so that nothing could ever bind if the check were missing.
    from feedsift import FeedsiftError
    from feedsift.console.access import require_safe_address
    from feedsift.settings import Settings

    for host in ("0.0.0.0", "::", "console.test", ""):
        with pytest.raises(FeedsiftError, match="needs a token"):
            require_safe_address(host, Settings())
        require_safe_address(host, Settings(**TOKENS))
    done = rig.run("console", console_readers={"short": "hunter2"})
    assert (done.returncode, "hunter2" in done.stderr) == (2, False)
