"""What some tests need: programs that pip cannot install, or much time."""

import os
import shutil

import pytest

from .servers import OWN_KAFKA

# `.ci/run` sets this, so that CI cannot pass without running those tests.
REQUIRED = bool(os.environ.get("FEEDSIFT_TEST_REQUIRE_TOOLS"))
SLOW = bool(os.environ.get("FEEDSIFT_TEST_SLOW"))

slow = pytest.mark.skipif(not SLOW, reason="takes long; `make test SLOW=1` runs it")
needs_apache_kafka = pytest.mark.skipif(
    not OWN_KAFKA, reason="needs Apache Kafka at FEEDSIFT_TEST_KAFKA"
)


def require_tool(*names):
    """The path of the first that is installed. Without one, pytest names the test as skipped."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if REQUIRED else pytest.skip
        stop(f"{names[0]} is not installed; `.ci/run` installs it")
    return path
