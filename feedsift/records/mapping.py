"""Reads a post out of a record in a site's own shape."""

from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from feedsift.errors import BadPost, FeedsiftError

from .nested import is_true
from .post import OWN_FORMAT, Deletion, HasImage, Post, parse_id, parse_post

Record = dict[str, Any]
FIELDS = (*Post.__slots__, "image_url", "deleted", "removed")
# Debezium's stand-in for a long column that an update left as it was.
_UNCHANGED = "__debezium_unavailable_value"


class FieldMapping:
    """`expressions` has a JMESPath expression for some of a post's fields.

    The other fields are looked for under their own names.
    """

    def __init__(self, expressions: Mapping[str, str] | None = None) -> None:
        self._expressions = {
            name: _compile(name, text) for name, text in (expressions or {}).items()
        }

    def parse(self, record: Record, has_image: HasImage | None = None) -> Post | Deletion:
        return parse_post(self.apply(record), has_image)

    def apply(self, record: Record) -> Record:
        """The record's fields under a post's names."""
        if OWN_FORMAT in record:
            return record
        record, is_deleted = unwrap(record)
        if self._expressions:
            record = record | {name: self._search(name, record) for name in self._expressions}
        return record | {"deleted": True} if is_deleted else record

    def id_in_key(self, key: Record) -> str:
        """A key that is itself a record holds the id's field, and often nothing else."""
        key = row_of(key)
        found = self.apply({"op": "d", "before": key}).get("id")
        return parse_id(next(iter(key.values())) if found is None and len(key) == 1 else found)

    def _search(self, name: str, record: Record) -> Any:
        try:
            return self._expressions[name].search(record)
        except (JMESPathError, TypeError, ValueError, RecursionError) as error:
            # The library's own message repeats the value, which may be the post's text.
            raise BadPost(f"the mapping of `{name}` failed with a {type(error).__name__}") from None


def unwrap(record: Record) -> tuple[Record, bool]:
    """The record's own fields, and whether an envelope around them marks it as deleted.

    Kafka Connect's and Debezium's fields stay too, so `title`, `after.title` and
    `payload.after.title` all find the same value.
    """
    if _has_connect_schema(record):
        inner, is_deleted = unwrap(record["payload"])
        return {"payload": inner} | inner, is_deleted
    row = row_of(record)
    if is_change_event(record):
        return record | {"after": row} | row, record["op"] == "d"
    return row, is_true(row.get("__deleted"))


def row_of(record: Record) -> Record:
    """The record without Reddit's, Kafka Connect's or Debezium's envelope."""
    if record.get("kind") == "t3" and isinstance(record.get("data"), dict):
        return dict(record["data"])
    if _has_connect_schema(record):
        return row_of(record["payload"])
    if is_change_event(record):
        row = record.get("after") or record.get("before")
        return {k: v for k, v in row.items() if v != _UNCHANGED} if isinstance(row, dict) else {}
    return record


def _has_connect_schema(record: Record) -> bool:
    return record.keys() == {"schema", "payload"} and isinstance(record["payload"], dict)


def is_change_event(record: Record) -> bool:
    """Whether this is Debezium's envelope around a changed row."""
    return "op" in record and ("after" in record or "before" in record) and "id" not in record


def _compile(name: str, text: str) -> Any:
    if name not in FIELDS:
        raise FeedsiftError(f"`fields` maps `{name}`, but a post has only {', '.join(FIELDS)}")
    try:
        return jmespath.compile(text)
    except JMESPathError as error:
        raise FeedsiftError(f"`fields.{name}` is not a JMESPath expression: {error}") from None
