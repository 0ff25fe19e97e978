"""A program that fails unless PyTorch can compile a kernel for the GPU and run it."""

import torch

if __name__ == "__main__":
    torch.compile(lambda values: values.sin() + 1)(torch.ones(8, device="cuda")).cpu()
