"""The ranges of an encoder's activations on real posts, which int8 quantisation needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from .adapters import served_modules

Layer = nn.Linear | nn.Conv2d


class ActivationRanges(nn.Module):
    """The lowest, highest and mean value of each input of each linear layer or convolution."""

    def __init__(self, blocks: Iterable[nn.Module]) -> None:
        super().__init__()
        self._layers = [m for m in served_modules(blocks) if isinstance(m, Layer)]
        self._widths = [layer.weight.shape[1] for layer in self._layers]
        self.values = nn.Parameter(torch.zeros(3, sum(self._widths)), requires_grad=False)

    def by_layer(self) -> Iterator[tuple[Layer, Tensor]]:
        return zip(self._layers, self.values.data.split(self._widths, 1), strict=True)

    @torch.no_grad()
    def measure(self, run_posts: Callable[[], object]) -> None:
        seen: dict[nn.Module, list[Tensor]] = {layer: [] for layer in self._layers}

        def note(batches: list[Tensor], layer: nn.Module, inputs: tuple[Tensor]) -> None:
            channels = 1 if isinstance(layer, nn.Conv2d) else -1
            rows = inputs[0].movedim(channels, -1).flatten(0, -2).float()
            batches.append(torch.stack([rows.amin(0), rows.amax(0), rows.mean(0)]))

        with ExitStack() as hooks:
            for layer, batches in seen.items():
                hooks.enter_context(layer.register_forward_pre_hook(partial(note, batches)))
            run_posts()
        for layer, values in self.by_layer():
            lows, highs, means = torch.stack(seen[layer], 1)
            values.copy_(torch.stack([lows.amin(0), highs.amax(0), means.mean(0)]))
