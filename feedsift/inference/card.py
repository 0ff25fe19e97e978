"""What a judge must know about an exported model. It is served beside the graphs."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from .calibration import Calibration

Part = Literal["title", "image"]


class ModelCard(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    format: Literal[1] = 1
    name: str
    version: int
    digest: str
    tokenizer: str
    pad_id: int
    # The tokens and the width of `context`, for the shortest title.
    context_shape: tuple[int, int]
    image_size: int | None
    calibration: Calibration
    # For a version that a rollback made: the version that these weights were exported as.
    restores: int | None = None

    @computed_field(alias="label")  # type: ignore[prop-decorator]
    @property
    def full_name(self) -> str:
        """The `model` of this version's verdicts. `card.json` stores it under `label`."""
        return f"{self.name}-v{self.version}-{self.digest[:8]}"

    @property
    def parts(self) -> list[Part]:
        return ["title", "image"] if self.image_size else ["title"]
