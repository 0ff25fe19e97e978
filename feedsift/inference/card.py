"""What a judge must know about an exported model. It is served beside the graphs."""

from typing import Literal

from pydantic import BaseModel, computed_field

from ..calibration import Calibration

Part = Literal["title", "image"]


class ModelCard(BaseModel):
    format: Literal[1] = 1
    name: str
    version: int
    digest: str
    tokenizer: str
    pad_id: int
    # [tokens, width] of `context` for the shortest title.
    context_shape: tuple[int, int]
    image_size: int | None
    calibration: Calibration
    # For a version that a rollback made: the version that these weights were exported as.
    restores: int | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def label(self) -> str:
        return f"{self.name}-v{self.version}-{self.digest[:8]}"

    @property
    def parts(self) -> list[Part]:
        return ["title", "image"] if self.image_size else ["title"]
