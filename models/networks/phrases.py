"""A table of which words and word pairs are typical of fakes, and which of ordinary posts.

Adapters forget rare phrases that plain counts remember, so the two together accuse less often.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_SLOTS = 2**20
# The weight of the counts beside the encoder. Chosen on validation titles.
_TRUST = 0.35


class Phrases(nn.Module):
    """Naive Bayes over hashed tokens and token pairs."""

    codes: Tensor

    def __init__(self, vocabulary: int, pad_id: int) -> None:
        super().__init__()
        self.pad_id = pad_id
        self.log_odds = nn.Parameter(torch.zeros(_SLOTS), requires_grad=False)
        # A slot is a sum of these. Engines differ on larger integers, so no graph multiplies.
        codes = torch.arange(1, 3 * vocabulary + 1)
        for _ in range(3):
            codes = (codes * codes + 48_271 * codes) % (2**31 - 1)
        self.register_buffer("codes", (codes % _SLOTS).view(vocabulary, 3), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        """[batch, 1], above zero for a title that reads like a fake."""
        slots, present = self._slots(ids)
        weights = present.float()
        total = (self.log_odds[slots] * weights).sum(1, keepdim=True)
        return _TRUST * total / weights.sum(1, keepdim=True).clamp(min=1).sqrt()

    def fit(self, fakes: Iterable[Tensor], ordinary: Iterable[Tensor]) -> None:
        """Takes batches of token ids."""
        in_fakes, in_ordinary = self._count(fakes), self._count(ordinary)
        in_fakes *= in_ordinary.sum() / in_fakes.sum().clamp(min=1)
        self.log_odds.data.copy_(((in_fakes + 1) / (in_ordinary + 1)).log())

    def _count(self, batches: Iterable[Tensor]) -> Tensor:
        counts = torch.zeros(_SLOTS)
        for ids in batches:
            slots, present = self._slots(ids.to(self.codes.device))
            counts += slots[present].bincount(minlength=_SLOTS).cpu()
        return counts

    def _slots(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        codes, present = self.codes[ids], ids != self.pad_id
        pairs = codes[:, :-1, 1] + codes[:, 1:, 2]
        pairs = torch.where(pairs < _SLOTS, pairs, pairs - _SLOTS)
        return torch.cat([codes[..., 0], pairs], 1), torch.cat([present, present[:, 1:]], 1)
