"""Runs the graphs that are exported for a GPU on the CPU, padded and in half precision as there."""

import numpy as np
import torch

from feedsift.inference.calibration import softmax
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.model_repo.backend.splitting import PROGRAM_FILE, run_requests
from feedsift.model_repo.backend.torch_program import Program, fill, take
from feedsift.text.tokenizing import BUCKETS, TitleTokenizer

from . import tiny


@torch.no_grad()
def run_padded(program, requests, pad_id):
    # Ones stand for what an earlier batch left behind.
    shapes = program.shapes(rows=8, tokens=32)
    batch = {name: torch.ones(shapes[name], dtype=v.dtype) for name, v in program.inputs.items()}
    fill({name: tensor.numpy() for name, tensor in batch.items()}, requests, pad_id)
    outputs = [tensor.numpy() for tensor in program(*batch.values())]
    return take(dict(zip(("logits", "context"), outputs, strict=False)), requests)


def assert_the_gpu_programs_agree(repository, name):
    card = repository.newest(name)
    tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
    titles = [["my cat", "a bird"], ["my old dog in the garden " * 3]]
    requests = [{"ids": np.stack([tokenize(title) for title in group])} for group in titles]
    for part in card.parts:
        path = repository.graph_file(card, part)
        program = Program(path.with_name(PROGRAM_FILE), "auto", "cpu")
        found = run_padded(program, requests, card.pad_id)
        expected = run_requests(OpenVinoSession(path, "f32"), card.pad_id, BUCKETS, requests)
        for one, other in zip(found, expected, strict=True):
            assert {k: v.shape for k, v in one.items()} == {k: v.shape for k, v in other.items()}
            assert np.abs(softmax(one["logits"]) - softmax(other["logits"])).max() < 0.02
        if part != card.parts[-1]:
            pixels = np.stack([tiny.picture(n, size=(card.image_size,) * 2) for n in (0, 1)])
            requests = [
                {"context": one["context"], "pixels": pixels[: len(one["context"])]}
                for one in found
            ]
