"""The wheel, since the tests themselves run from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PARTS = ("worker", "producer", "actions", "console", "models", "model_repo")


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    source = tmp_path / "source"
    for folder in ("feedsift", *PARTS):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    files = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
    expected = {str(path if path.parts[0] == "feedsift" else "feedsift" / path) for path in files}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [find_uv_bin(), "build", "--quiet", "--wheel", "--no-build-isolation", source]
    subprocess.run([*build, "--python", sys.executable, "--out-dir", tmp_path], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "info/" not in name} == expected
