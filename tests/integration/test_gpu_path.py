"""What can be checked of the GPU path with no GPU: the choice, and the half-precision graph."""

import os

import numpy as np
import pytest

from feedsift.errors import FeedsiftError
from feedsift.inference.repository import Repository
from feedsift.model_repo.backend.cuda_session import CudaSession
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.settings import Settings
from feedsift.stack import triton_install
from feedsift.stack.triton_install import install_triton
from feedsift.text.tokenizing import TitleTokenizer
from tests.support import tiny
from tests.support.servers import CACHE


@pytest.fixture
def listed_gpu(tmp_path, monkeypatch):
    """`nvidia-smi` names a card, and the check of it is a program that the test writes."""
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA H100'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(triton_install, "_FOR_A_GPU", ["numpy<2"])
    monkeypatch.setattr(triton_install, "BACKEND_CODE", tmp_path)
    return tmp_path / "cuda_session.py"


def device(setting):
    return install_triton(Settings(cache_dir=CACHE, device=setting)).device


def test_a_gpu_that_works_is_taken_unless_the_cpu_was_asked_for(listed_gpu):
    listed_gpu.write_text("")
    assert (device("auto"), device("cpu")) == ("cuda", "cpu")


def test_a_gpu_that_fails_its_check_is_named_and_left(listed_gpu, capsys):
    listed_gpu.write_text("raise SystemExit('the driver is too old')")
    assert device("auto") == "cpu"
    assert "the driver is too old" in capsys.readouterr().err
    with pytest.raises(FeedsiftError, match="the driver is too old"):
        device("cuda")


def test_the_half_precision_graphs_give_the_same_logits(repository):
    repository = Repository(repository)
    card = repository.newest("tiny")
    tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
    inputs = {"ids": np.stack([tokenize("my cat"), tokenize("a bird in the garden")])}
    pixels = np.stack([tiny.picture(colour, size=(card.image_size,) * 2) for colour in (0, 1)])
    for part in card.parts:
        path = repository.graph_file(card, part)
        found = CudaSession(path, provider="CPUExecutionProvider")(inputs)
        assert found["logits"] == pytest.approx(
            OpenVinoSession(path, "f32")(inputs)["logits"], abs=0.05
        )
        inputs = {"context": found.get("context"), "pixels": pixels}
