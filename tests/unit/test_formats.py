"""What earlier releases stored."""

import base64
import json
from pathlib import Path

from feedsift.cache.packing import unpack
from feedsift.records.decision import Decision, content_of, rest_of
from feedsift.records.verdict import JudgedPost, parse_outcome
from feedsift.worker.dead_letters import Origin

STORED = json.loads(Path(__file__).with_name("formats-v1.json").read_text())


def opened(parse, stored):
    return json.loads(parse(json.dumps(stored).encode()).model_dump_json())


def test_what_version_1_stored_still_opens_whole():
    assert opened(parse_outcome, STORED["deletion"]) == STORED["deletion"] | {"sequence": 0}
    assert opened(Origin.model_validate_json, STORED["dead letter"]) == STORED["dead letter"]
    new = {"body": None, "images": [], "link": None, "author": None}
    decision = STORED["decision"]
    expected = decision | {"post": decision["post"] | new, "rest": None, "history": []}
    assert opened(Decision.parse, decision) == expected
    verdict = STORED["verdict"]
    post = verdict["post"] | new | {"images": [verdict["post"]["image_url"]]}
    expected = verdict | {"schema": 2, "post": post, "image_statuses": ["used"], "image_index": 0}
    expected |= {"matches": [], "rule": None, "sequence": 0}
    assert opened(parse_outcome, verdict) == expected


def test_only_a_moderators_true_stays_true():
    allowed = STORED["verdict"] | {"review": None}
    assert opened(parse_outcome, allowed)["label"] == "no_signal"


def test_a_decision_of_format_1_holds_when_its_post_comes_again_with_a_body():
    post = JudgedPost(title="A title")
    old = Decision.parse(json.dumps(STORED["decision"] | {"content": content_of(post)}).encode())
    whole = JudgedPost(title="A title", body="A body")
    assert old.is_about(whole)
    assert not old.model_copy(update={"rest": rest_of(post)}).is_about(whole)


def test_a_packed_verdict_of_version_1_opens_whole():
    expected = opened(parse_outcome, STORED["verdict"] | {"review": None, "sequence": 3})
    assert json.loads(unpack(base64.b64decode(STORED["packed verdict"]))) == expected
