"""feedsift runs on the newest Python. Triton, and the GPU benchmark's hosts, have older ones."""

import subprocess
import sys
from pathlib import Path

import pytest
from ruff import find_ruff_bin

from feedsift.settings import Settings
from feedsift.stack import triton_python
from feedsift.stack.environments import Environment
from feedsift.stack.triton_install import TritonUnsupported, install_server
from tests.support.servers import CACHE

ROOT = Path(__file__).parents[2]
# The benchmark, and the `feedsift export` that it starts.
GPU_BENCHMARK = """
import sys, typer
typer.run = lambda main: None
import benchmarks.speed.__main__, feedsift.commands.main, feedsift.inference.triton
print(*(getattr(module, "__file__", None) for module in [*sys.modules.values()]), sep="\\n")
"""


def refused_by_the_linter(path, code):
    command = [find_ruff_bin(), "check", "--stdin-filename", path, "-"]
    done = subprocess.run(command, input=code, cwd=ROOT, capture_output=True, text=True)
    return "syntax was added in" in done.stdout


def test_the_linter_holds_tritons_code_to_3_11(repository):
    sources = [ROOT / "model_repo/backend" / p.name for p in repository.glob("tiny_title/1/*/*.py")]
    assert len(sources) > 3
    assert [path for path in sources if not refused_by_the_linter(path, "type A = int\n")] == []


def test_the_linter_holds_what_the_gpu_benchmark_imports_to_3_12():
    listed = subprocess.check_output([sys.executable, "-c", GPU_BENCHMARK], cwd=ROOT, text=True)
    paths = [Path(line) for line in listed.splitlines()]
    ours = [path for path in paths if path.is_relative_to(ROOT) and ".venv" not in path.parts]
    assert len(ours) > 50
    of_3_13 = "class A[T = int]: ...\n"
    assert [path for path in ours if not refused_by_the_linter(path, of_3_13)] == []
    assert refused_by_the_linter(ROOT / "worker" / "service.py", of_3_13)
    assert not refused_by_the_linter(ROOT / "console" / "app.py", of_3_13)


def test_without_an_interpreter_for_triton_the_error_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path / "pythons"))
    monkeypatch.setenv("UV_PYTHON_INSTALL_MIRROR", (tmp_path / "empty").as_uri())
    with pytest.raises(
        TritonUnsupported, match=r"apt install python3\.12(.|\n)*could not download"
    ):
        install_server(Settings(cache_dir=tmp_path))


def test_an_interpreter_without_its_shared_library_is_passed_over(tmp_path):
    usable = install_server(Settings(cache_dir=CACHE)).interpreter
    assert triton_python.describe(usable.executable) == usable
    answer = f'["python", "{tmp_path}", "3.12", "{tmp_path}", null]'
    (static := tmp_path / "python").write_text(f"#!/bin/sh\necho '{answer}'\n")
    static.chmod(0o755)
    assert triton_python.describe(static) is None


def test_an_environment_is_made_again_when_its_interpreter_is_gone(tmp_path):
    environment, nothing = Environment(tmp_path / "environment"), ["-r", "/dev/null"]
    environment.create(Path(sys.executable))
    assert not environment.has(nothing)
    environment.install(nothing, "not installed")
    assert environment.has(nothing)
    environment.python.unlink()
    assert not environment.has(nothing)
