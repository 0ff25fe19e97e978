"""What can be checked of the GPU path with no GPU. test_architectures.py runs the programs."""

import os
from importlib.metadata import version

import numpy as np
import pytest

from feedsift.errors import FeedsiftError
from feedsift.inference.repository import Repository
from feedsift.model_repo.backend.splitting import PROGRAM_FILE
from feedsift.model_repo.backend.torch_program import Program
from feedsift.settings import Settings
from feedsift.stack import triton, triton_gpu
from feedsift.stack.environments import Environment
from feedsift.stack.processes import free_ports
from feedsift.stack.triton_install import install_server, install_triton
from tests.support.servers import CACHE


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def gpu_check(tmp_path, monkeypatch):
    """`nvidia-smi` names a card, and the check of it is a program that the test writes."""
    write_program(tmp_path / "nvidia-smi", "echo 'GPU 0: NVIDIA H100'")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(triton_gpu, "BACKEND_CODE", tmp_path)
    (check := tmp_path / "gpu_check.py").write_text("")
    return check


@pytest.fixture
def installed(monkeypatch):
    """What would have been downloaded."""
    install_server(Settings(cache_dir=CACHE))
    requested = []
    monkeypatch.setattr(Environment, "install", lambda _, names, failure: requested.extend(names))
    return requested


def device(setting):
    return install_triton(Settings(cache_dir=CACHE, device=setting)).device


def test_a_gpu_that_works_is_taken_unless_the_cpu_was_asked_for(gpu_check, installed):
    assert (device("auto"), device("cpu")) == ("cuda", "cpu")


def test_a_gpu_that_fails_its_check_is_named_and_left(gpu_check, installed, capsys):
    gpu_check.write_text("raise SystemExit('the driver is too old')")
    assert device("auto") == "cpu"
    assert "the driver is too old" in capsys.readouterr().err
    with pytest.raises(FeedsiftError, match="the driver is too old"):
        device("cuda")


@pytest.mark.parametrize("same_release", [True, False])
def test_the_hosts_pytorch_is_used_if_it_is_the_exporters_release(
    gpu_check, installed, tmp_path, same_release
):
    own = version("torch").partition("+")[0]
    answer = f'["3.12", "{own if same_release else "2.0.0"}", "/host/packages/torch"]'
    write_program(tmp_path / "python3.12", f"echo '{answer}'")
    environment = install_server(Settings(cache_dir=CACHE)).environment
    environment.has = lambda _: False
    triton_gpu.prepare_gpu(environment, tmp_path, "3.12")
    links = [path.read_text() for path in tmp_path.glob("*.pth")]
    expected = (["/host/packages"], []) if same_release else ([], [f"torch=={own}", "numpy<2"])
    assert (links, installed) == expected


@pytest.fixture(scope="module")
def for_a_gpu(workshop, checkpoint, tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("gpu"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDSIFT_DEVICE", "cuda")
        workshop.export(checkpoint, "tiny", repository.root)
    return repository


def test_a_version_that_follows_one_for_a_gpu_is_for_a_gpu(for_a_gpu, repository):
    settings = Settings(device="cpu")
    assert for_a_gpu.target("tiny", settings).gpu
    assert not Repository(repository).target("tiny", settings).gpu


@pytest.mark.parametrize("token", [-1, 10**6])
def test_an_id_outside_the_vocabulary_never_reaches_the_gpu(for_a_gpu, token):
    path = for_a_gpu.graph_file(for_a_gpu.newest("tiny"), "title").with_name(PROGRAM_FILE)
    with pytest.raises(ValueError, match="a token id must be"):
        Program(path, "auto", "cpu").check({"ids": np.array([[1, token]], np.int32)})


def test_a_gpu_server_runs_a_version_that_was_exported_for_a_cpu(repository, tmp_path, capsys):
    settings, ports = Settings(model_repo=repository, cache_dir=CACHE), triton.Ports(*free_ports(3))
    installation = install_server(settings)._replace(device="cuda")
    settings = settings.model_copy(update={"precision": "f32"})
    with triton.start_triton(
        installation, settings, ports, tmp_path / "log", only=["tiny"]
    ) as server:
        triton.wait_for_models(server, ports.http, [Repository(repository).newest("tiny")])
    assert "`tiny` runs on the CPU" in capsys.readouterr().err
