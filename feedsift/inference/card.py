"""What a judge must know about an exported model. It is served beside the graphs."""

from abc import ABC, abstractmethod
from typing import Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, computed_field

from feedsift.errors import FeedsiftError
from feedsift.text.tokenizing import BUCKETS

from .calibration import Calibration

Part = Literal["title", "image", "claim", "picture", "detect", "read"]
# Each input's and output's shape without the batch. -1 is a length that varies.
Shapes = dict[str, list[int]]
# The height at which a line of text is read.
LINE_PIXELS = 48


class Card(BaseModel, ABC):
    model_config = ConfigDict(serialize_by_alias=True)

    format: Literal[1] = 1
    name: str
    version: int
    digest: str
    tokenizer: str
    pad_id: int
    # For a version that a rollback made: the version that these weights were exported as.
    restores: int | None = None

    @computed_field(alias="label")  # type: ignore[prop-decorator]
    @property
    def full_name(self) -> str:
        """The `model` of this version's verdicts. `card.json` stores it under `label`."""
        return f"{self.name}-v{self.version}-{self.digest[:8]}"

    @property
    @abstractmethod
    def parts(self) -> list[Part]: ...

    @abstractmethod
    def shapes(self, part: str) -> Shapes: ...

    def of_kind[Kind: Card](self, kind: type[Kind]) -> Kind:
        if not isinstance(self, kind):
            raise FeedsiftError(f"the settings `model` and `matcher` have `{self.name}` mixed up")
        return self


class ModelCard(Card):
    """Of a classifier."""

    # The tokens and the width of `context`, for the shortest title.
    context_shape: tuple[int, int]
    image_size: int | None
    calibration: Calibration

    @property
    def parts(self) -> list[Part]:
        return ["title", "image"] if self.image_size else ["title"]

    def shapes(self, part: str) -> Shapes:
        tokens, width = self.context_shape
        return {
            "ids": [-1],
            # A context has a row for each token, unless the network summarises the title.
            "context": [-1 if tokens == BUCKETS[0] else tokens, width],
            "pixels": [self.image_size or 0, self.image_size or 0, 3],
            "logits": [len(self.calibration.title.risk_bias)],
        }


class ClaimScoring(BaseModel):
    """A claim matches if its cosine, the words in common and the prior add up to `threshold`."""

    overlap_weight: float = 0.13
    threshold: float = 1.06
    # Weights on the text's own vector: the kinds of text that repeat checked claims score higher.
    prior: list[float] = []


class MatcherCard(Card):
    """Of the networks that matching needs: two encoders, and the two halves of OCR."""

    # Vectors can be compared only if this is the same.
    encoders: str
    claim_width: int
    picture_size: int
    picture_width: int
    # The characters that `read` can give, from its class 1 on.
    alphabet: list[str]
    claim_scoring: ClaimScoring

    @property
    def parts(self) -> list[Part]:
        return ["claim", "picture", "detect", "read"]

    def shapes(self, part: str) -> Shapes:
        size = self.picture_size
        return {
            "claim": {"ids": [-1], "values": [self.claim_width]},
            "picture": {"pixels": [size, size, 3], "values": [self.picture_width]},
            "detect": {"pixels": [-1, -1, 3], "values": [-1, -1]},
            "read": {"pixels": [LINE_PIXELS, -1, 3], "values": [-1]},
        }.get(part, {})


parse_card = TypeAdapter[Card](ModelCard | MatcherCard).validate_json
