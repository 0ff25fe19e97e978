"""What every target must do, and what they share."""

import asyncio
import json
import re
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from hashlib import blake2b
from typing import Any, NamedTuple

import aiohttp
from pydantic import BaseModel, ConfigDict, Field, HttpUrl

from feedsift.actions.events import Event
from feedsift.records.verdict import Verdict

_MAX_ANSWER_BYTES = 2**20
_LONGEST_WAIT_SECONDS = 3600
# Logins have tight limits, which a wrong password must not use up.
_WRONG_LOGIN_SECONDS = 600


class TryLater(Exception):
    """With `seconds`, nothing at all is sent to the target for so long."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = min(seconds, _LONGEST_WAIT_SECONDS)


class Refused(Exception):
    """Sending this event again will not help. It is listed as failed."""


class Gone(Refused):
    """The target wants nothing more. Its events wait until someone resumes it."""


class Answer(NamedTuple):
    status: int
    # The JSON object that came back. It is empty if something else did.
    fields: dict[str, Any]
    retry_after: float

    @property
    def error(self) -> str:
        """The service's name for what went wrong. Free text might echo a secret."""
        name = str(self.fields.get("error", ""))
        return name if re.fullmatch(r"[A-Za-z_]{1,64}", name) else ""

    def require_success(self) -> None:
        reason = f"it answered {self.status} {self.error}".strip()
        if self.status == 410:
            raise Gone(reason)
        if self.status in (400, 413, 415, 422):
            raise Refused(reason)
        if not 200 <= self.status < 300:
            raise TryLater(reason, self.retry_after or (1 if self.status == 429 else 0))


class Target(BaseModel):
    """Its fields are its table in the settings.

    `send` gets one post's events in order, and those of several posts at once. It may get an event
    more than once. It returns when the target has it, raises `Refused` if that will never be, and
    is called again after any other exception, or after taking longer than `timeout_seconds`.
    """

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[\w-]{1,64}$")
    kind: str
    url: HttpUrl = Field(repr=False)
    when: str = 'action == "flag" && by in ["moderator", "rule"]'
    timeout_seconds: float = Field(15, gt=0, le=60)
    at_once: int = Field(8, ge=1, le=64)

    @abstractmethod
    def body(self, event: Event) -> dict[str, Any]:
        """What `send` posts. A dry run prints it, so it holds no secret."""

    @abstractmethod
    async def send(self, event: Event, session: aiohttp.ClientSession) -> None: ...

    @property
    def takes(self) -> frozenset[str]:
        """What it hears of a post after the first time: "updates", "retractions", or neither."""
        return frozenset()

    def knows(self, post_id: str) -> bool:
        """False for a post of another site."""
        return True

    @property
    def address_digest(self) -> str:
        return blake2b(str(self.url).encode(), digest_size=8).hexdigest()

    async def post(
        self,
        session: aiohttp.ClientSession,
        path: str,
        body: dict[str, Any] | str,
        headers: Mapping[str, str] = {},
    ) -> Answer:
        url = str(self.url).rstrip("/") + path if path else str(self.url)
        text = body if isinstance(body, str) else json.dumps(body)
        headers = {"Content-Type": "application/json", **headers}
        # A redirect would carry the request, and its secret, somewhere else.
        async with session.post(url, data=text, headers=headers, allow_redirects=False) as response:
            try:
                content = await response.content.readexactly(_MAX_ANSWER_BYTES)
            except asyncio.IncompleteReadError as shorter:
                content = shorter.partial
        fields = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(content)
        wait = _seconds(response.headers.get("Retry-After", ""))
        return Answer(response.status, fields if isinstance(fields, dict) else {}, wait)


class Login:
    """Keeps a token for as long as it works."""

    def __init__(self) -> None:
        self._token: str | None = None
        self._refused_at = -float("inf")
        self._turn = asyncio.Lock()

    async def token(self, log_in: Callable[[], Awaitable[Answer]], field: str) -> str:
        async with self._turn:
            if not self._token and time.monotonic() - self._refused_at > _WRONG_LOGIN_SECONDS:
                answer = await log_in()
                if answer.status >= 429 or answer.error == "rate_limit_error":
                    raise TryLater(f"the login answered {answer.status}", answer.retry_after or 60)
                self._token = answer.fields.get(field)
                if not self._token:
                    self._refused_at = time.monotonic()
            if not self._token:
                raise TryLater("the login failed; check `url`, `username` and `password`", 10)
            return self._token

    def forget(self, token: str) -> None:
        if self._token == token:
            self._token = None


def explanation(event: Event) -> str:
    """A line for a platform's moderators, without the post's words, which may be markup."""
    verdict = event.outcome
    if event.type == "verdict.retracted" or not isinstance(verdict, Verdict):
        return "feedsift: this no longer holds."
    cause = {
        "moderator": "a moderator's decision",
        "rule": f"the rule {verdict.rule}",
        "copy": "a moderator's decision on a copy",
        "match": "a match with a known hoax",
        "model": f"the model, with a risk of {verdict.risk:.0%}",
    }[verdict.decided_by]
    return f"feedsift: {verdict.label.replace('_', ' ')}, according to {cause}."


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        if retry_after.isdecimal():
            return float(retry_after)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return 0
