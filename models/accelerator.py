"""Chooses the device and the precision for torch."""

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs


def make_accelerator() -> Accelerator:
    """Uses a GPU when there is one, and all of them under `accelerate launch`."""
    if torch.cuda.is_available():
        precision = "bf16" if torch.cuda.is_bf16_supported() else "fp16"
    else:
        # Intel's processors are slower in bfloat16 than in float32, unless they have AMX.
        cpu = torch.cpu.get_capabilities()
        needed = "amx_bf16" if "Intel" in cpu.get("cpu_name", "") else "avx512_bf16"
        precision = "bf16" if cpu.get(needed) else "no"
    # A batch without images leaves some parameters without a gradient.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(mixed_precision=precision, kwargs_handlers=[sharing])
