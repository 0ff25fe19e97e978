"""A webhook of your own, signed as Standard Webhooks specifies."""

import base64
import json
from datetime import UTC, datetime
from typing import Any

import aiohttp
import standardwebhooks
from pydantic import SecretStr, field_validator

from feedsift.actions.events import Event

from .target import Target


class Webhook(Target):
    # Several, with spaces between them, while one replaces another.
    secret: SecretStr

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr) -> SecretStr:
        for one in secret.get_secret_value().split() or [""]:
            if not 24 <= len(base64.b64decode(one.removeprefix("whsec_"), validate=True)) <= 64:
                raise ValueError("it must be `whsec_` and the Base64 of 24 to 64 random bytes")
        return secret

    @property
    def takes(self) -> frozenset[str]:
        return frozenset({"updates", "retractions"})

    def body(self, event: Event) -> dict[str, Any]:
        at = datetime.fromtimestamp(event.at, UTC).isoformat()
        return {"type": event.type, "timestamp": at, "data": json.loads(event.outcome.to_json())}

    async def send(self, event: Event, session: aiohttp.ClientSession) -> None:
        text, now = json.dumps(self.body(event)), datetime.now(UTC)
        signers = map(standardwebhooks.Webhook, self.secret.get_secret_value().split())
        headers = {
            "webhook-id": event.key,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(event.key, now, text) for signer in signers),
        }
        (await self.post(session, "", text, headers)).require_success()
