"""Programs that some tests need, and that pip cannot install."""

import os
import shutil

import pytest

# `.ci/run` sets this, so that CI cannot pass without running those tests.
REQUIRED = bool(os.environ.get("FEEDSIFT_TEST_REQUIRE_TOOLS"))


def require_tool(*names):
    """The path of the first that is installed. Without one, pytest names the test as skipped."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if REQUIRED else pytest.skip
        stop(f"{names[0]} is not installed; `.ci/run` installs it")
    return path
