"""The loss of a small title model that imitates larger ones (knowledge distillation)."""

from torch import Tensor
from torch.nn.functional import cross_entropy

_TEMPERATURE = 2
_LABEL_WEIGHT = 0.25


def with_imitation(label_loss: Tensor, logits: Tensor, targets: Tensor, ways: int) -> Tensor:
    """Each loss is a sum over the batch. `targets` are the teachers' logits."""

    def misfit(columns: slice, temperature: float) -> Tensor:
        shares = (targets[:, columns] / temperature).softmax(1)
        loss = cross_entropy(logits[:, columns] / temperature, shares, reduction="sum")
        return temperature * loss

    # The second term leaves the ordinary class out, so that ordinary posts teach the others too.
    return _LABEL_WEIGHT * label_loss + misfit(slice(None), _TEMPERATURE) + misfit(slice(ways), 1)
