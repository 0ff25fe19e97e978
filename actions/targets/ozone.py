"""For Bluesky: a report to an Ozone moderation service, or a label from your own."""

from functools import partial
from typing import Any

import aiohttp
from pydantic import Field, PrivateAttr, SecretStr

from feedsift.actions.events import Event

from .target import Answer, Login, Refused, Target, TryLater, explanation


class Ozone(Target):
    """`url` is the account's own server, which passes requests on to `service`."""

    username: str
    password: SecretStr
    service: str = Field(pattern=r"^did:[a-z]+:[\w.:%-]+$")
    # Without one, the post is reported.
    label: str | None = Field(None, pattern=r"^[!a-z-]{1,128}$")
    reason_type: str = "tools.ozone.report.defs#reasonMisleadingOther"
    _login: Login = PrivateAttr(default_factory=Login)
    _account: str = PrivateAttr("the account's DID")

    @property
    def takes(self) -> frozenset[str]:
        return frozenset({"retractions"} if self.label else ())

    def knows(self, post_id: str) -> bool:
        return post_id.startswith("bsky:did:")

    def body(self, event: Event) -> dict[str, Any]:
        author, _, key = event.outcome.id.removeprefix("bsky:").rpartition(":")
        uri = f"at://{author}/app.bsky.feed.post/{key}"
        subject = {"$type": "com.atproto.repo.strongRef", "uri": uri, "cid": event.cid}
        shared = {"subject": subject, "modTool": {"name": "feedsift"}}
        if not self.label:
            return shared | {"reasonType": self.reason_type, "reason": explanation(event)}
        is_retraction = event.type == "verdict.retracted"
        labelling = {
            "$type": "tools.ozone.moderation.defs#modEventLabel",
            "createLabelVals": [] if is_retraction else [self.label],
            "negateLabelVals": [self.label] if is_retraction else [],
            "comment": explanation(event),
        }
        return shared | {"event": labelling, "createdBy": self._account, "externalId": event.key}

    async def send(self, event: Event, session: aiohttp.ClientSession) -> None:
        if not event.cid:
            raise Refused("the post has no `cid`")
        token = await self._login.token(partial(self._log_in, session), "accessJwt")
        method = (
            "tools.ozone.moderation.emitEvent"
            if self.label
            else "com.atproto.moderation.createReport"
        )
        headers = {
            "Authorization": f"Bearer {token}",
            "atproto-proxy": f"{self.service}#atproto_labeler",
        }
        answer = await self.post(session, f"/xrpc/{method}", self.body(event), headers)
        # A 401 can also mean that the account lacks the role, which no new session would cure.
        if answer.error in ("ExpiredToken", "InvalidToken"):
            self._login.forget(token)
            raise TryLater("the login has ended")
        if answer.error != "DuplicateExternalId":
            answer.require_success()

    async def _log_in(self, session: aiohttp.ClientSession) -> Answer:
        account = {"identifier": self.username, "password": self.password.get_secret_value()}
        answer = await self.post(session, "/xrpc/com.atproto.server.createSession", account)
        self._account = answer.fields.get("did", self._account)
        return answer
