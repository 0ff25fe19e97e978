"""What earlier releases stored."""

import json
from pathlib import Path

from feedsift.records.decision import Decision
from feedsift.records.verdict import parse_outcome
from feedsift.worker.dead_letters import Origin


def test_what_version_1_stored_still_opens_whole():
    parsers = {"verdict": parse_outcome, "deletion": parse_outcome, "decision": Decision.parse}
    parsers["dead letter"] = Origin.model_validate_json
    for kind, stored in json.loads(Path(__file__).with_name("formats-v1.json").read_text()).items():
        assert json.loads(parsers[kind](json.dumps(stored).encode()).model_dump_json()) == stored
