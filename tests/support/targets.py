"""Stand-ins for the services that `act` tells, with the answers that their sources give."""

import asyncio
import base64
from collections import defaultdict

import standardwebhooks
from aiohttp import web

from feedsift.stack.processes import LOOPBACK, free_ports

from .network import Background

SECRET = "whsec_" + base64.b64encode(b"a secret of twenty-four bytes").decode()
PASSWORD = "the-bots-password"


class Targets(Background):
    """`faults[name]` is called for each request to that hook. It may give a status or "slow"."""

    def __init__(self):
        (self.port,) = free_ports(1)
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.faults = defaultdict(lambda: lambda: None)
        # For each webhook, the keys and bodies that were signed well.
        self.seen, self.accepted = defaultdict(list), defaultdict(list)
        self.reports, self.labels, self.logins, self.token = {}, {}, 0, None
        self._external_ids = set()

    def go_down(self):
        self.call(self._stop())

    def come_back(self):
        self.call(self._start())

    async def _start(self):
        app = web.Application()
        app.router.add_post("/hooks/{name}", self._hook)
        app.router.add_post("/api/v3/user/login", self._log_in)
        app.router.add_post("/api/v3/post/report", self._lemmy)
        app.router.add_post("/xrpc/com.atproto.server.createSession", self._log_in)
        app.router.add_post("/xrpc/{method}", self._ozone)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self.port).start()

    async def _stop(self):
        await self._runner.cleanup()

    async def _hook(self, request):
        name = request.match_info["name"]
        body = standardwebhooks.Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.seen[name].append(entry := (request.headers["webhook-id"], body))
        if isinstance(fault := self.faults[name](), int):
            return web.Response(status=fault, headers={"Retry-After": "1"} if fault == 429 else {})
        self.accepted[name].append(entry)
        await asyncio.sleep(3 if fault == "slow" else 0)
        return web.Response(status=204)

    async def _log_in(self, request):
        self.logins += 1
        if (await request.json())["password"] != PASSWORD:
            return error(401, "incorrect_login")
        self.token = f"token-{self.logins}"
        return web.json_response({"jwt": self.token, "accessJwt": self.token, "did": "did:plc:bot"})

    async def _lemmy(self, request):
        report = await request.json()
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return error(401, "incorrect_login")
        if self.faults["lemmy"]():
            return error(400, "rate_limit_error", {"Retry-After": "1"})
        if report["post_id"] in self.reports:
            return error(400, "couldnt_create_report")
        self.reports[report["post_id"]] = report["reason"]
        return web.json_response({"post_report_view": {}})

    async def _ozone(self, request):
        body = await request.json()
        assert request.headers["atproto-proxy"] == "did:plc:labeler#atproto_labeler"
        assert body["subject"]["$type"] == "com.atproto.repo.strongRef" and body["subject"]["cid"]
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return error(400, "ExpiredToken")
        uri = body["subject"]["uri"]
        if request.match_info["method"] == "com.atproto.moderation.createReport":
            self.reports[uri] = body["reasonType"]
            return web.json_response({"id": 1})
        assert body["createdBy"] == "did:plc:bot"
        if body["externalId"] in self._external_ids:
            return error(400, "DuplicateExternalId")
        self._external_ids.add(body["externalId"])
        held = self.labels.get(uri, set()) | set(body["event"]["createLabelVals"])
        self.labels[uri] = held - set(body["event"]["negateLabelVals"])
        return web.json_response({"id": 1})


def error(status, name, headers=None):
    return web.json_response({"error": name}, status=status, headers=headers)
