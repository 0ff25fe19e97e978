"""One record's JSON, within its limits."""

import json
from contextlib import suppress
from typing import Any

import orjson

from feedsift.errors import BadPost

MAX_RECORD_BYTES = 512 * 1024


def check_size(raw: bytes) -> None:
    if len(raw) > MAX_RECORD_BYTES:
        raise BadPost(f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes")


def load_json(raw: bytes) -> dict[str, Any]:
    check_size(raw)
    try:
        fields = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        fields = _load_lax_json(raw, error)
    if not isinstance(fields, dict):
        raise BadPost("a post must be a JSON object, one to a line")
    return fields


def _load_lax_json(raw: bytes, error: orjson.JSONDecodeError) -> Any:
    """Python writes NaN for a missing value, and JavaScript can cut an emoji in half."""
    with suppress(ValueError, RecursionError):
        value = json.loads(raw.decode("utf-8-sig"), parse_constant=lambda _: None)
        return orjson.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    raise BadPost(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
