import os
import ssl

import pytest
import trustme
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from feedsift.stack.processes import LOOPBACK
from tests.support import servers
from tests.support.models import Workshop
from tests.support.network import ImageHost
from tests.support.rig import Rig
from tests.support.tools import require_tool

# Threads only slow tiny models down. Set before torch is imported.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """The user's settings must not lead a test to the user's servers."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FEEDSIFT_")]:
            patch.delenv(name)
        patch.setenv("FEEDSIFT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FEEDSIFT_PRECISION", "f32")
        patch.setenv("FEEDSIFT_DEVICE", "cpu")
        patch.setenv("FEEDSIFT_MATCHER", "none")
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("workshop"))


@pytest.fixture(scope="session")
def checkpoint(workshop):
    return workshop.train("tiny", "mbert")


@pytest.fixture(scope="session")
def repository(workshop, checkpoint):
    workshop.export(checkpoint, "tiny")
    return workshop.repository


@pytest.fixture(scope="session")
def triton(repository, tmp_path_factory):
    with servers.start_triton(repository, tmp_path_factory.mktemp("triton"), "tiny") as service:
        yield service


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with servers.everyday_broker(tmp_path_factory.mktemp("broker")) as address:
        yield address


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with servers.start_redis(tmp_path_factory.mktemp("redis")) as service:
        yield service


@pytest.fixture
def host():
    with ImageHost() as server:
        yield server


@pytest.fixture
def make_rig(tmp_path, host, kafka, redis, triton, repository, request):
    def make(**values):
        shared = {
            "kafka": kafka,
            "redis": redis.url,
            "triton": triton.url,
            "model_repo": repository,
        }
        if "kafka" not in values and not servers.OWN_KAFKA:
            shared["kafka_idle_seconds"] = 0.05
        rig = Rig(tmp_path, host, **shared | values)
        request.addfinalizer(rig.close)
        return rig

    return make


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A server's context, and the file of the authority that signed it."""
    authority, path = trustme.CA(), tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["h2", "http/1.1"])
    authority.issue_cert(LOOPBACK).configure_cert(context)
    return context, path


@pytest.fixture(scope="module")
def browser():
    chromium = require_tool("chromium", "chromium-browser")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert errors == []
