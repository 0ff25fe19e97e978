"""What a network is, and how long to train it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Architecture = Literal[
    "title", "default", "text", "baseline", "mbert", "murel", "vilbert", "film", "mac", "ensemble"
]


class Spec(BaseModel):
    """Everything needed to build a network again. Stored in its checkpoint."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Architecture
    ways: Literal[2, 3, 6] = 6
    ordinary: bool = Field(False, description="One more output, for everyday posts")
    compact: bool = Field(False, description="A small fusion on top of a frozen title model")
    clues: bool = Field(False, description="Its fusion starts from the default model's probe")

    title_encoder: str = "google-bert/bert-base-uncased"
    int8_titles: bool = Field(False, description="On a CPU, serve the title encoder in int8")
    unfrozen_layers: int = Field(2, ge=0, description="Top layers of the title encoder to train")
    adapter_rank: int = Field(0, ge=0, description="Train those layers through low-rank adapters")
    train_embeddings: bool = False
    phrases: bool = Field(False, description="Counts of words and pairs help the ordinary class")

    image_encoder: str | None = "microsoft/resnet-50"
    image_size: int | None = Field(None, ge=16, description="Side of the picture, if smaller")
    image_adapter_rank: int = Field(
        0, ge=0, description="SigLIP runs at `image_size`, through adapters that were distilled"
    )
    int8: bool = Field(False, description="On a CPU, serve a SigLIP or ResNet encoder in int8")
    detector: str | None = None
    regions: int = Field(36, ge=1)

    width: int | None = Field(None, ge=8, description="Of the fusion; unset means the study's")
    depth: int | None = Field(None, ge=1, description="Cells, blocks or co-attention layers")
    combine: Literal["concat", "add", "max", "mean"] = "concat"
    pairwise: bool = False
    dropout: float = Field(0.1, ge=0, lt=1)
    members: tuple["Spec", ...] = ()

    @property
    def outputs(self) -> int:
        return self.ways + self.ordinary


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    epochs: int = Field(3, ge=1)
    batch_size: int = Field(32, ge=1)
    accumulate: int = Field(1, ge=1, description="Batches in each optimiser step")
    learning_rate: float = Field(5e-5, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    warm_up: float = Field(0.1, ge=0, le=1, description="Share of the steps")
    seed: int = 0
    ordinary_ratio: float = Field(0.6, gt=0, description="Ordinary titles per labelled post")
    ordinary_seen: int = Field(0, ge=0, description="By earlier runs; this one takes the next")
    filler: bool = Field(False, description="Also show titles padded with everyday words")
    distil_steps: int = Field(0, ge=0, description="Of the image encoder's adapters")
    image_dropout: float = Field(0.1, ge=0, lt=1, description="Posts shown without their image")
    image_views: int = Field(1, ge=1, description="Renditions of each image to train on")
    image_repeats: int = Field(1, ge=1, description="Times an epoch shows each post with an image")
    validation_rows: int | None = Field(
        None, ge=1, description="Validation rows to hold out; the others are trained on"
    )
    max_rows: int | None = Field(None, ge=1, description="Read from each training file")
