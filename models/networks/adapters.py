"""Low-rank adapters (LoRA), which train a pretrained layer with few new weights."""

from collections.abc import Iterable

from torch import Tensor, nn


class LoraLinear(nn.Module):
    """A frozen linear layer plus a trained low-rank correction."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.frozen(inputs) + self.up(self.down(inputs))

    def merged(self) -> nn.Linear:
        self.frozen.weight.data += self.up.weight.data @ self.down.weight.data
        return self.frozen


def add_adapters(layer: nn.Module, rank: int) -> None:
    """The layer's normalisations are trained too."""
    for module in list(layer.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Linear):
                setattr(module, name, LoraLinear(child, rank))
            elif isinstance(child, nn.LayerNorm):
                child.requires_grad_(True)


def merge_adapters(network: nn.Module) -> None:
    """Folds each adapter into its layer, so that serving pays nothing for it."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, LoraLinear):
                setattr(module, name, child.merged())


def served_modules(blocks: Iterable[nn.Module]) -> list[nn.Module]:
    """The modules inside these blocks, without those that merging will remove."""
    modules = [module for block in blocks for module in block.modules()]
    adapters = {part for m in modules if isinstance(m, LoraLinear) for part in (m.down, m.up)}
    return [module for module in modules if module not in adapters]
