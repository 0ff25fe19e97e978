"""Writes a graph as a program of `torch.export`, which a GPU server compiles when it loads it."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from feedsift.model_repo.backend.splitting import PROGRAM_FILE
from feedsift.model_repo.backend.torch_program import FACTS_FILE, FORMAT
from feedsift.text.tokenizing import TitleTokenizer


def write_gpu_program(
    graph: nn.Module, example: dict[str, Tensor], folder: Path, tokenizer: TitleTokenizer
) -> None:
    """The program takes any batch of two or more, and titles of any length."""
    shapes = [
        {0: Dim.DYNAMIC} | ({1: Dim.AUTO} if name != "pixels" and tensor.shape[1] > 1 else {})
        for name, tensor in example.items()
    ]
    program = torch.export.export(graph, tuple(example.values()), dynamic_shapes=shapes)
    _remove_type_checks(program)
    _empty_unused_weights(program)
    facts = {"format": FORMAT, "vocabulary": len(tokenizer.vocabulary())}
    torch.export.save(program, folder / PROGRAM_FILE, extra_files={FACTS_FILE: json.dumps(facts)})


def _remove_type_checks(program: ExportedProgram) -> None:
    """They insist on float32, and the server computes in half precision."""
    check = torch.ops.aten._assert_tensor_metadata.default
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.find_nodes(op="call_function", target=check):
                module.graph.erase_node(node)
            module.recompile()


def _empty_unused_weights(program: ExportedProgram) -> None:
    """Each of a network's two graphs would otherwise store the other's encoder too."""
    weights = program.graph_signature.inputs_to_parameters
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in weights and not node.users:
            program.state_dict[weights[node.name]] = nn.Parameter(torch.zeros(1))
