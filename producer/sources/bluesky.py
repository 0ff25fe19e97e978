"""Bluesky, through Jetstream's `/subscribe`, which its versions 1 and 2 both serve."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import orjson
from websockets.exceptions import InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from feedsift.common.logs import log
from feedsift.errors import FeedsiftError, Unavailable
from feedsift.records.nested import get_path
from feedsift.records.post import Deletion, Post
from feedsift.settings import Settings

from .bluesky_events import COLLECTION, fields_of, is_wanted
from .source import Cursor, valid_posts

# Events' times are not strictly in order, so a new connection starts this much earlier.
_REWIND_SECONDS = 10
_GAP_SECONDS = 60
_BATCH_SECONDS = 1
_MAX_BATCH = 5000
MAX_EVENT_BYTES = 16 * 2**20
_FIRST_SKIP_SECONDS = 0.00001


class Bluesky:
    name = "bluesky"

    def __init__(self, settings: Settings, community: str | None) -> None:
        if community:
            raise FeedsiftError("Bluesky has no communities")
        self._url = settings.bluesky_url
        self._socket: ClientConnection | None = None
        self._asks_for_small_events = False
        # Where to connect to get past an event that is too large, and the step that led there.
        self._skip_to: float | None = None
        self._skip_seconds = _FIRST_SKIP_SECONDS

    def read(self, cursor: Cursor) -> list[Post | Deletion]:
        try:
            events = list(self._receive(self._socket or self._connect(cursor)))
        except InvalidURI:
            raise FeedsiftError(f"{self._url} is not a ws:// or wss:// address") from None
        except (WebSocketException, OSError) as error:
            events = []
            if not self._met_large_event():
                self.close()
                raise Unavailable(f"Jetstream at {self._url} is not answering ({error})") from error
        if not events and self._met_large_event():
            self.close()
            self._get_past_large_event(cursor)
        fresh = [event for event in events if _remember_if_new(cursor, event)]
        if fresh:
            self._skip_to, self._skip_seconds = None, _FIRST_SKIP_SECONDS
        oldest = (cursor.newest or 0) - 2 * _REWIND_SECONDS
        cursor.seen = {key: when for key, when in cursor.seen.items() if float(when) >= oldest}
        return list(valid_posts(fields for event in fresh if (fields := fields_of(event))))

    def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket:
            socket.close()

    def _met_large_event(self) -> bool:
        sent = self._socket.protocol.close_sent if self._socket else None
        return sent is not None and sent.code == CloseCode.MESSAGE_TOO_BIG

    def _get_past_large_event(self, cursor: Cursor) -> None:
        """Asks the server to leave such events out. If it will not, skips in growing steps."""
        if self._asks_for_small_events and cursor.newest:
            self._skip_to = cursor.newest + self._skip_seconds
            self._skip_seconds *= 2
        self._asks_for_small_events = True
        log.warning(
            f"gap: events of over {MAX_EVENT_BYTES >> 20} MiB are left out",
            since=cursor.newest,
            until=self._skip_to,
        )

    def _connect(self, cursor: Cursor) -> ClientConnection:
        query: dict[str, Any] = {"wantedCollections": COLLECTION}
        if cursor.newest:
            query["cursor"] = int(1e6 * (self._skip_to or cursor.newest - _REWIND_SECONDS))
        if self._asks_for_small_events:
            query["maxMessageSizeBytes"] = MAX_EVENT_BYTES
        self._socket = connect(
            f"{self._url}?{urlencode(query)}",
            max_size=MAX_EVENT_BYTES,
            max_queue=4,
            close_timeout=1,
        )
        return self._socket

    def _receive(self, socket: ClientConnection) -> Iterator[Any]:
        until, size = time.monotonic() + _BATCH_SECONDS, 0
        for count in range(_MAX_BATCH):
            if size > MAX_EVENT_BYTES:
                return
            try:
                text = socket.recv(max(0, until - time.monotonic()), decode=False)
                size += len(text)
                event = orjson.loads(text)
            except TimeoutError:
                return
            except WebSocketException:
                # What came before the end is good. The next call meets the same error.
                if count:
                    return
                raise
            except orjson.JSONDecodeError:
                log.warning("not a post", reason="Jetstream sent something that is not JSON")
                continue
            if is_wanted(event) and type(get_path(event, "time_us")) is int:
                yield event


def _remember_if_new(cursor: Cursor, event: Any) -> bool:
    when = event["time_us"] / 1e6
    if cursor.newest and when > cursor.newest + _GAP_SECONDS:
        # Jetstream keeps about 36 hours, and silently starts later if asked for more.
        log.warning("gap: the service has no older posts", since=cursor.newest, until=when)
    cursor.newest = max(cursor.newest or 0, when)
    commit = event.get("commit")
    key = f"{get_path(event, 'did')} {get_path(commit, 'rkey')} {get_path(commit, 'rev')}"
    is_new = key not in cursor.seen
    cursor.seen[key] = f"{when:.0f}"
    return is_new


open_source = Bluesky
