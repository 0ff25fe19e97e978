"""What training, evaluation and export need from any network."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from feedsift.titles import TitleTokenizer

from ..spec import Spec
from .phrases import Phrases
from .ranges import Ranges


class Network(nn.Module, ABC):
    """Has three steps, so that a title can be judged before its image is fetched."""

    spec: Spec
    tokenizer: TitleTokenizer
    image_size: int | None
    # The parameters that did not come from a pretrained encoder, which a checkpoint stores.
    learned: set[str]
    phrases: Phrases | None
    ranges: Ranges | None

    @abstractmethod
    def read(self, ids: Tensor) -> Tensor:
        """Token ids to states: [batch, tokens, width], zero at padding."""

    @abstractmethod
    def see(self, pixels: Tensor) -> Tensor:
        """RGB bytes to features: [batch, regions, width]. Never trained."""

    @abstractmethod
    def decide(self, states: Tensor, image: Tensor | None) -> Tensor:
        """Logits. `states` may have been summarised."""

    def summarise(self, states: Tensor) -> Tensor:
        return states

    def forward(self, title: Tensor, image: Tensor | None) -> Tensor:
        return self.decide(self.read(title), image)
