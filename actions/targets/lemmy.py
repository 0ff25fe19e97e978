"""A report to the moderators of a post's Lemmy community. Lemmy cannot take one back."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from pydantic import PrivateAttr, SecretStr

from feedsift.actions.events import Event

from .target import Login, Refused, Target, TryLater, explanation


class Lemmy(Target):
    username: str
    password: SecretStr
    at_once: int = 1
    _login: Login = PrivateAttr(default_factory=Login)

    def knows(self, post_id: str) -> bool:
        """A post's number means something only on the host that it was read from."""
        source, _, number = post_id.rpartition(":")
        return source.lower() == f"lemmy:{urlsplit(str(self.url)).netloc}" and number.isdecimal()

    def body(self, event: Event) -> dict[str, Any]:
        return {"post_id": int(event.outcome.id.rpartition(":")[2]), "reason": explanation(event)}

    async def send(self, event: Event, session: aiohttp.ClientSession) -> None:
        account = {"username_or_email": self.username, "password": self.password.get_secret_value()}
        log_in = partial(self.post, session, "/api/v3/user/login", account)
        token = await self._login.token(log_in, "jwt")
        headers = {"Authorization": f"Bearer {token}"}
        answer = await self.post(session, "/api/v3/post/report", self.body(event), headers)
        if answer.status == 401 or answer.error in ("incorrect_login", "not_logged_in"):
            self._login.forget(token)
            raise TryLater("the login has ended")
        if answer.error == "rate_limit_error":
            raise TryLater("its rate limit was reached", answer.retry_after or 10)
        # An account can report a post only once, and this is all that Lemmy says of a second time.
        is_duplicate = answer.error in ("couldnt_create_report", "couldnt_create", "already_exists")
        if answer.error == "deleted" or (is_duplicate and (event.is_repeat or event.attempts > 1)):
            return
        if answer.status == 404 and answer.error:
            raise Refused(f"it answered 404 {answer.error}")
        answer.require_success()
