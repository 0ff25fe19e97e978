"""Stand-ins for Reddit, Lemmy and Jetstream, after those services' own code and clients."""

import asyncio
import base64
import json
from datetime import UTC, datetime

from aiohttp import web

from feedsift.stack.processes import LOOPBACK, free_ports

from .network import Background

START = 1_700_000_000


class Site(Background):
    """`posts` is oldest first. `failures` are the next answers, in place of the real ones."""

    def __init__(self):
        (self.port,) = free_ports(1)
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.posts, self.failures, self.requests = [], [], []

    def add(self, count):
        self.posts += [self.make(len(self.posts) + n) for n in range(count)]

    async def _start(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, self.port).start()

    async def _stop(self):
        await self._runner.cleanup()

    async def _handle(self, request):
        self.requests.append((self._loop.time(), request))
        return self.failures.pop(0) if self.failures else await self.answer(request)


class Reddit(Site):
    token, remaining, reset = "first", "999.0", "1"

    def make(self, n):
        return {
            "id": f"r{n}",
            "title": f"Post {n}",
            "created_utc": START + 10.0 * n,
            "is_self": True,
        }

    async def answer(self, request):
        if request.path == "/token":
            if (
                request.headers["Authorization"]
                != f"Basic {base64.b64encode(b'id:secret').decode()}"
            ):
                return web.json_response({"message": "Unauthorized", "error": 401}, status=401)
            assert (await request.post())["grant_type"] == "client_credentials"
            return web.json_response({"access_token": self.token, "expires_in": 86400})
        if request.headers["Authorization"] != f"bearer {self.token}":
            return web.Response(status=401)
        after = None
        if request.path == "/api/info":
            names = request.query["id"].split(",")[:100]
            found = [post for post in self.posts if f"t3_{post['id']}" in names]
        elif request.path == "/r/pics/new":
            listed = [p for p in reversed(self.posts) if "removed_by_category" not in p][:1000]
            names = [f"t3_{post['id']}" for post in listed]
            start = names.index(request.query["after"]) + 1 if "after" in request.query else 0
            end = start + min(100, int(request.query["limit"]))
            found, after = listed[start:end], names[end - 1] if end < len(names) else None
        else:
            return web.Response(status=302, headers={"Location": "/subreddits/search"})
        data = {"after": after, "children": [{"kind": "t3", "data": post} for post in found]}
        limits = {"x-ratelimit-remaining": self.remaining, "x-ratelimit-reset": self.reset}
        return web.json_response({"kind": "Listing", "data": data}, headers=limits)


class Lemmy(Site):
    """Version 0.19 has cursors and a moderation log. Version 1.0 has ten numbered pages."""

    def __init__(self, version):
        super().__init__()
        self.version = version

    def not_found(self, error_of_0_19):
        if self.version == "0.19":
            return web.json_response({"error": error_of_0_19}, status=400)
        return web.json_response({"error": "not_found"}, status=404)

    def make(self, n):
        published = datetime.fromtimestamp(START + 10 * n, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        fields = {"id": n, "name": f"Post {n}", "published": published, "removed": False}
        return fields | {"url": "https://x.test/a", "thumbnail_url": f"https://x.test/{n}.webp"}

    async def answer(self, request):
        def views(posts):
            return [{"post": post, "community": community_of(post)} for post in posts]

        def community_of(post):
            name = post.get("community", "pics")
            return {"id": len(name), "name": name}

        visible = [post for post in self.posts if not post["removed"]]
        if request.path == "/api/v3/post":
            for view in views(p for p in visible if p["id"] == int(request.query["id"])):
                return web.json_response({"post_view": view})
            return self.not_found("couldnt_find_post")
        assert int(request.query["limit"]) <= 50
        if request.path == "/api/v3/modlog" and self.version == "0.19":
            return web.json_response(
                {"removed_posts": views(p for p in self.posts if p["removed"])}
            )
        if request.path != "/api/v3/post/list":
            return web.Response(status=404)
        # The oldest post is pinned.
        listed = sorted(visible, key=lambda p: (p["id"] == 0, p.get("sorted_at", p["id"])))[::-1]
        name = request.query.get("community_name")
        listed = [post for post in listed if name in (None, community_of(post)["name"])]
        if not listed:
            return self.not_found("couldnt_find_community")
        start = 50 * (min(10, int(request.query.get("page", 1))) - 1)
        if cursor := request.query.get("page_cursor"):
            start = [f"P{post['id']:x}" for post in listed].index(cursor) + 1
        page = listed[start : start + 50]
        cursor = f"P{page[-1]['id']:x}" if page and self.version == "0.19" else None
        return web.json_response({"posts": views(page), "next_page": cursor})


class Jetstream(Site):
    """Replays from an inclusive cursor, and hangs up after `hang_up_after` events."""

    hang_up_after = None
    obeys_size_limit = True

    def make(self, n, **commit):
        record = {"text": f"Post {n}"}
        base = {"rev": f"v{n}", "operation": "create", "rkey": f"k{n}", "record": record}
        commit = base | {"collection": "app.bsky.feed.post"} | commit
        return {
            "did": "did:plc:x",
            "time_us": (START + n) * 10**6,
            "kind": "commit",
            "commit": commit,
        }

    async def answer(self, request):
        assert request.query["wantedCollections"] == "app.bsky.feed.post"
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"did": "did:plc:x", "time_us": START * 10**6, "kind": "identity"})
        position, sent = 0, 0
        while not socket.closed and sent != self.hang_up_after:
            if position == len(self.posts):
                await asyncio.sleep(0.02)
                continue
            text = json.dumps(event := self.posts[position])
            limit = self.obeys_size_limit and int(request.query.get("maxMessageSizeBytes", 0))
            if event["time_us"] >= int(request.query.get("cursor", 0)) and not 0 < limit < len(
                text
            ):
                await socket.send_str(text)
                sent += 1
            position += 1
        await socket.close()
        return socket
