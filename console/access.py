"""Who may do what, and which requests are not let in at all."""

import getpass
import secrets
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from feedsift.errors import FeedsiftError
from feedsift.records.json_object import MAX_RECORD_BYTES
from feedsift.settings import Settings

MAX_UPLOAD_BYTES = 8 * 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class User(BaseModel):
    name: str
    may_review: bool


def require_safe_address(host: str, settings: Settings) -> None:
    is_local = host == "localhost" or (_is_address(host) and ip_address(host).is_loopback)
    if not is_local and not _tokens(settings):
        raise FeedsiftError(
            f"{host} can be reached by others, so the console needs a token there. Set "
            "FEEDSIFT_CONSOLE_READERS or FEEDSIFT_CONSOLE_MODERATORS; see docs/console.md."
        )


async def _reader(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> User:
    tokens = _tokens(request.app.state.settings)
    if not tokens:
        return User(name=getpass.getuser(), may_review=True)
    for token, user in tokens:
        if given and secrets.compare_digest(given.credentials.encode(), token.encode()):
            return user
    raise HTTPException(401, "a valid token is needed", {"WWW-Authenticate": "Bearer"})


Reader = Annotated[User, Depends(_reader)]


async def _moderator(user: Reader) -> User:
    if not user.may_review:
        raise HTTPException(403, "this token may only read")
    return user


Moderator = Annotated[User, Depends(_moderator)]


class Gate:
    """Refuses cross-site requests, unknown `Host` names and oversized bodies, unread."""

    def __init__(self, app: ASGIApp, hosts: list[str]) -> None:
        self._app = app
        self._hosts = {"localhost", *(host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        try:
            name, origin = urlsplit(f"//{host}").hostname or "", urlsplit(headers.get("origin", ""))
        except ValueError:
            return 400, "the Host or Origin header is malformed"
        # DNS rebinding needs a name, so a request for a bare IP address is safe.
        if name not in self._hosts and not _is_address(name):
            return 400, "this Host is not in FEEDSIFT_CONSOLE_HOSTS"
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        if ("origin" in headers and origin.netloc != host) or (
            from_elsewhere and scope["path"] != "/"
        ):
            return 403, "cross-site requests are refused"
        if "transfer-encoding" in headers:
            return 411, "a body needs a Content-Length"
        limit = MAX_UPLOAD_BYTES if scope["path"] == "/api/try" else MAX_RECORD_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return 413, f"the body is over the limit of {limit:,} bytes"
        return None


def _tokens(settings: Settings) -> list[tuple[str, User]]:
    groups = ((settings.console_moderators, True), (settings.console_readers, False))
    return [
        (token.get_secret_value(), User(name=name, may_review=may_review))
        for group, may_review in groups
        for name, token in group.items()
    ]


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
