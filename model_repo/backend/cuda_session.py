"""Runs one graph on an NVIDIA GPU: compiled by PyTorch, and replayed as CUDA graphs.

Launching hundreds of kernels one by one takes longer than running them on a small batch. A CUDA
graph launches them all at once, but only for one shape, so a batch is padded to the next of a few.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._inductor import config as inductor_config

from .splitting import Tensors, count_rows
from .torch_program import Program, fill, take

# A program of `torch.export` takes no batch of one. The largest is the config's `max_batch_size`.
_ROWS = (2, 4, 8, 12, 16, 24, 32, 40, 48, 56, 64)
_TOKENS = (16, 32, 64)


class _Recording(NamedTuple):
    """Reads `inputs` and writes `outputs`, which are both in the host's memory."""

    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


class CudaSession:
    """Call it from one thread. Creating it takes minutes until the compiler's cache is warm."""

    @torch.no_grad()
    def __init__(self, path: Path, precision: str, pad_id: int) -> None:
        self._program = program = Program(path, precision, "cuda")
        self._pad_id = pad_id
        # Every recording uses the same memory, since only one runs at a time.
        self._pinned: dict[str, Tensor] = {}
        self._pool = torch.cuda.graph_pool_handle()
        compiled = _compile(program)
        takes_any_length = program.shapes(1, 1) != program.shapes(1, 2)
        self._lengths = _TOKENS if takes_any_length else _TOKENS[-1:]
        # The largest goes first, so that the memory that it takes is enough for the others.
        self._recordings = {
            (rows, tokens): self._record(compiled, program.shapes(rows, tokens))
            for rows in reversed(_ROWS)
            for tokens in reversed(self._lengths)
        }

    def __call__(self, requests: Sequence[Tensors]) -> list[Tensors]:
        for request in requests:
            self._program.check(request)
        rows = _next_of(_ROWS, sum(map(count_rows, requests)))
        longest = max(each["ids" if "ids" in each else "context"].shape[1] for each in requests)
        recording = self._recordings[rows, _next_of(self._lengths, longest)]
        fill(recording.inputs, requests, self._pad_id)
        recording.graph.replay()
        # Waits asleep. By default CUDA would spin, and take a core from the workers.
        done = torch.cuda.Event(blocking=True)
        done.record()
        done.synchronize()
        return take(recording.outputs, requests)

    def _record(self, run: Callable[..., Any], shapes: dict[str, list[int]]) -> _Recording:
        types = {name: value.dtype for name, value in self._program.inputs.items()}
        inputs = {name: self._buffer(name, shape, types[name]) for name, shape in shapes.items()}
        # The first call at a shape chooses kernels, which cannot be done while recording.
        first = run(*(tensor.cuda() for tensor in inputs.values()))
        outputs = {
            name: self._buffer(f"{name} out", tensor.shape, tensor.dtype)
            for name, tensor in zip(("logits", "context"), first, strict=False)
        }
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), self._pool):
            results = run(*(tensor.cuda(non_blocking=True) for tensor in inputs.values()))
            for output, result in zip(outputs.values(), results, strict=True):
                output.copy_(result, non_blocking=True)
        return _Recording(graph, _as_arrays(inputs), _as_arrays(outputs))

    def _buffer(self, name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Pinned memory, which the GPU reads and writes without a copy in between."""
        if name not in self._pinned:
            self._pinned[name] = torch.zeros(math.prod(shape), dtype=dtype, pin_memory=True)
        return self._pinned[name][: math.prod(shape)].view(*shape)


def _compile(program: Program) -> Callable[..., Any]:
    """Compiles once for all shapes. Freezing lets the compiler convert and merge the weights."""
    # Not an option of `compile`, because the tracer reads it before those are applied.
    inductor_config.freezing = True
    compiled = torch.compile(program, fullgraph=True, dynamic=False)

    def run(*inputs: Tensor) -> Any:
        for tensor, declared in zip(inputs, program.inputs.values(), strict=True):
            for axis, size in enumerate(declared.shape):
                if not isinstance(size, int):
                    torch._dynamo.maybe_mark_dynamic(tensor, axis)
        return compiled(*inputs)

    return run


def _next_of(sizes: Sequence[int], size: int) -> int:
    if size > sizes[-1]:
        raise ValueError(f"a size of {size} is above the limit of {sizes[-1]}")
    return next(each for each in sizes if each >= size)


def _as_arrays(tensors: dict[str, Tensor]) -> Tensors:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
