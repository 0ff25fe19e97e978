"""The address rule is tested as a function. Connections go only to the tests' own servers."""

import asyncio
import gc
import time
import tracemalloc
from contextlib import ExitStack

import pytest

from feedsift.errors import UnusableImage
from feedsift.images import body_budget
from feedsift.images.address_guard import is_public, parse_url
from feedsift.images.fetcher import ImageFetcher
from feedsift.settings import Settings
from tests.support.network import ImageHost

PRIVATE = """
127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 192.0.0.192
224.0.0.1 255.255.255.255 198.18.0.1 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1
::ffff:a00:1 ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 name"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_addresses_that_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["151.101.1.140", "2a04:4e42::396", "::ffff:151.101.1.140", "64:ff9b::9765:18c"]
)
def test_public_addresses(address):
    assert is_public(address)


def fetch(host, *urls, **values):
    """Each body, or the problem with it."""

    async def one(fetcher, url):
        try:
            return await fetcher.fetch(url if ":" in url.partition("?")[0] else host.url(url))
        except UnusableImage as error:
            return error.problem

    async def all_at_once():
        async with ImageFetcher(
            Settings(**{"image_allowed_hosts": [host.address]} | values)
        ) as fetcher:
            return await asyncio.gather(*(one(fetcher, url) for url in urls))

    return asyncio.run(all_at_once())


def test_an_image_is_asked_for_as_one_and_redirects_are_followed(host):
    assert fetch(host, "redirect/a?to=/image/0") == [host.bodies["0"]]
    assert host.headers["Accept"].startswith("image/")


def test_a_signed_url_is_sent_as_it_was_given(host):
    fetch(host, "image/0?s=a%2Fb%3D%7E&x=%2C")
    assert host.last_target == "/image/0?s=a%2Fb%3D%7E&x=%2C"


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_loopback_is_blocked_unless_it_is_allowed(host, name):
    assert fetch(host, f"http://{name}:{host.port}/image/0", image_allowed_hosts=[]) == ["blocked"]
    assert not host.requests


def test_a_redirect_from_an_allowed_host_is_checked_again(host):
    with ImageHost() as inner:
        assert fetch(host, f"redirect/a?to={inner.url('image/0')}") == ["blocked"]
        assert not inner.requests


def test_only_http_urls_are_fetched(host, tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(host.bodies["0"])
    urls = [
        file.as_uri(),
        f"ftp://{host.address}/a",
        "data:image/png;base64,AAAA",
        "http://",
        "http://[x",
    ]
    assert set(fetch(host, *urls, f"redirect/a?to={file.as_uri()}")) == {"blocked"}


def test_a_redirect_loop_and_a_missing_file_are_gone_without_retries(host):
    assert fetch(host, "redirect/loop", "status/404") == ["gone", "gone"]
    assert host.requests == {"/redirect/loop": 6, "/status/404": 1}


def test_a_server_error_is_retried_a_bounded_number_of_times(host):
    assert fetch(host, "status/503") == ["unavailable"]
    assert host.requests.total() == 3


def test_the_deadline_covers_a_body_that_keeps_trickling(host):
    assert fetch(host, "endless/1", image_deadline_seconds=0.3, image_attempts=1) == ["unavailable"]


def test_bytes_are_capped_as_declared_as_streamed_and_after_decompression(host):
    host.bodies["big"] = bytes(1_000_001)
    urls = ("image/big", "endless/100000", "gzip/50000000", "gzip/900000")
    assert fetch(host, *urls, image_max_bytes=1_000_000) == ["too_large"] * 3 + [bytes(900_000)]


def test_large_bodies_wait_until_earlier_ones_are_no_longer_in_use(host, monkeypatch):
    monkeypatch.setattr(body_budget, "BUDGET_BYTES", 2 * 8 * 600_000)
    host.bodies["large"] = bytes(600_000)
    held, most = set(), 0

    async def use(fetcher, number):
        nonlocal most
        with ExitStack() as in_use:
            url = host.url(f"image/large?n={number // 2}")
            assert await fetcher.fetch_holding_memory(url, in_use) == host.bodies["large"]
            held.add(url)
            most = max(most, len(held))
            await asyncio.sleep(0.1 * (1 + number % 2))
            held.discard(url)

    async def run():
        async with ImageFetcher(
            Settings(image_allowed_hosts=[host.address], image_max_bytes=10**6)
        ) as fetcher:
            await asyncio.wait_for(asyncio.gather(*(use(fetcher, n) for n in range(60))), 60)

    asyncio.run(run())
    assert 0 < most <= 8


@pytest.mark.parametrize("declared", [0, 16 * 2**20])
def test_hosts_that_trickle_keep_no_memory_from_another(host, declared):
    """Two of them together hold all the memory, and their deadlines are far off."""
    host.bodies["large"] = bytes(5_000_000)

    async def run(slow_hosts):
        allowed = [server.address for server in (host, *slow_hosts)]
        settings = Settings(image_allowed_hosts=allowed, image_deadline_seconds=500)
        async with ImageFetcher(settings) as fetcher:
            urls = [s.url(f"trickle/{declared}?n={n}") for s in slow_hosts for n in range(20)]
            trickling = asyncio.gather(*map(fetcher.fetch, urls), return_exceptions=True)
            await asyncio.sleep(0.3)
            body = await asyncio.wait_for(fetcher.fetch(host.url("image/large")), 30)
            trickling.cancel()
            return body

    with ImageHost() as first, ImageHost() as second:
        assert asyncio.run(run([first, second])) == host.bodies["large"]


def test_a_host_that_sends_headers_and_then_stalls_is_not_tried_for_every_post(host):
    urls = [f"endless/1?n={n}" for n in range(200)]
    options = {"image_host_connections": 10, "image_deadline_seconds": 0.2, "image_attempts": 1}
    assert set(fetch(host, *urls, **options)) == {"unavailable"}
    assert host.requests.total() < 50


def test_downloads_that_fail_late_give_their_slots_back(host):
    urls = [f"gzip/2000000?n={number}" for number in range(20)]
    found = fetch(host, *urls, "gzip/900000", image_max_bytes=1_000_000)
    assert found == ["too_large"] * 20 + [bytes(900_000)]


def test_a_download_that_failed_is_freed_at_once(host):
    urls = [f"{kind}?n={n}" for kind in ("gzip/2000000", "endless/250000") for n in range(8)]
    gc.disable()
    tracemalloc.start()
    try:
        assert set(fetch(host, *urls, image_max_bytes=1_000_000)) == {"too_large"}
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 4_000_000


def test_retry_after_is_honoured(host):
    started = time.monotonic()
    assert fetch(host, "busy/0?Retry-After=2") == [host.bodies["0"]]
    assert time.monotonic() - started >= 2


def test_a_host_that_asks_for_a_long_pause_is_left_alone(host):
    urls = [f"status/429?Retry-After=600&n={n}" for n in range(20)]
    assert set(fetch(host, *urls, image_host_connections=1)) == {"unavailable"}
    assert host.requests.total() == 1


def test_a_host_gets_few_connections_and_the_queue_does_not_use_up_the_deadline(host):
    urls = [f"image/0?delay=0.1&n={n}" for n in range(60)]
    bodies = fetch(
        host, *urls, image_host_connections=2, image_deadline_seconds=2, image_attempts=1
    )
    assert (set(bodies), host.most_active) == ({host.bodies["0"]}, 2)


def test_a_stalled_host_is_not_tried_for_every_post(host):
    urls = [f"held/0?n={n}" for n in range(200)]
    options = {"image_host_connections": 10, "image_deadline_seconds": 0.2, "image_attempts": 1}
    assert set(fetch(host, *urls, **options)) == {"unavailable"}
    assert host.requests.total() < 50


def test_concurrent_requests_for_one_url_share_one_download(host):
    assert fetch(host, *["image/0?delay=0.1"] * 20) == [host.bodies["0"]] * 20
    assert host.requests.total() == 1


def test_answers_that_a_browser_takes_give_the_image():
    with ImageHost() as host:
        assert fetch(host, "cookie/0", "odd/0", "x/../image/0") == [host.bodies["0"]] * 3
        # The cookie lasted for one download.
        assert host.requests["/cookie/0"] == 2


def test_a_redirect_that_is_not_utf8_is_followed_byte_for_byte():
    location = b"/caf\xe9.jpg".decode(errors="surrogateescape")
    assert parse_url(location, parse_url("http://x.test/a")).raw_path == "/caf%E9.jpg"
