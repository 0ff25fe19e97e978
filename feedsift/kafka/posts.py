"""Reads the keys and values of the posts topic, in whatever form the site writes them."""

from contextlib import suppress
from typing import TYPE_CHECKING

from feedsift.errors import BadPost, FeedsiftError
from feedsift.records.json_object import check_size, load_json
from feedsift.records.mapping import FieldMapping, Record, is_change_event
from feedsift.records.post import Deletion, Post, parse_id
from feedsift.settings import Settings

from .reading import read_latest

if TYPE_CHECKING:
    from .registry import Registry


class PostDecoder:
    """Its methods raise `BadPost`, or `Unavailable` if a Schema Registry does not answer."""

    def __init__(self, settings: Settings) -> None:
        self.mapping = FieldMapping(settings.fields)
        self._registry = _open_registry(settings) if settings.schema_registry else None

    def parse(self, key: bytes | None, value: bytes | None) -> Post | Deletion:
        if value is not None:
            return self.mapping.parse(self.record(value))
        if post_id := self.id_in_key(key):
            return Deletion(post_id)
        raise BadPost("a deletion needs the post's id as its key")

    def record(self, value: bytes) -> Record:
        if not _has_schema_id(value):
            return load_json(value)
        check_size(value)
        if self._registry is None:
            raise BadPost("the record is Avro, Protobuf or JSON Schema: set `schema_registry`")
        if not isinstance(record := self._registry.decode(value), dict):
            raise BadPost("the record's schema has no fields")
        return record

    def id_in_key(self, key: bytes | None) -> str | None:
        with suppress(BadPost, UnicodeDecodeError):
            if key and self._registry and _has_schema_id(key):
                found = self._registry.decode(key)
                return self.mapping.id_in_key(found) if isinstance(found, dict) else parse_id(found)
            if key and key.startswith(b'{"'):
                return self.mapping.id_in_key(load_json(key))
            return parse_id(key and key.decode().strip('"'))
        return None

    def is_keyed_by_id(self, key: bytes | None, post: Post | Deletion) -> bool:
        """Kafka keeps the order only of records with one key, so a post's records need the same."""
        return key == post.id.encode() or self.id_in_key(key) == post.id

    def may_block(self, *parts: bytes | None) -> bool:
        """Whether reading these would wait for the Schema Registry."""
        registry = self._registry
        return registry is not None and any(
            part and _has_schema_id(part) and not registry.knows_schema_of(part) for part in parts
        )


def is_sites_own_topic(settings: Settings) -> bool:
    """Whether the posts topic is in a site's own shape. Others read it, so we leave it alone."""
    if settings.fields or settings.schema_registry:
        return True
    for latest in read_latest(settings, settings.posts_topic, 3):
        with suppress(BadPost):
            record = load_json(latest.value or b"")
            if is_change_event(record) or "payload" in record:
                return True
    return False


def _has_schema_id(raw: bytes) -> bool:
    return len(raw) >= 5 and raw[0] == 0


def _open_registry(settings: Settings) -> "Registry":
    try:
        from .registry import Registry
    except ModuleNotFoundError:
        raise FeedsiftError("`schema_registry` needs feedsift's `registry` extra") from None
    try:
        return Registry(settings)
    except ValueError:
        raise FeedsiftError("`schema_registry` must be an http:// or https:// address") from None
