"""A title encoder, a frozen image encoder and one fusion."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from feedsift.models.spec import Spec
from feedsift.records.labels import CLASSES

from .activation_ranges import ActivationRanges
from .baseline import Baseline, TextOnly
from .blocks import Fusion, mean_token, token_mask
from .film import Film
from .image_encoder import ImageEncoder
from .mac import Mac
from .mbert import MBert
from .murel import Murel
from .network import Network
from .phrases import Phrases
from .probe import Probe
from .title_encoder import TitleEncoder
from .vilbert import Vilbert

FUSIONS: dict[str, type[Fusion]] = {
    "default": Probe,
    "text": TextOnly,
    "baseline": Baseline,
    "mbert": MBert,
    "murel": Murel,
    "vilbert": Vilbert,
    "film": Film,
    "mac": Mac,
}
# No ordinary post comes with an image to learn from. They are taken to look mostly like true
# posts, and otherwise like any class. This limits how far an image alone can accuse one.
_ORDINARY_LOOKS_TRUE = 0.7


class FusionNetwork(Network):
    """The `title` architecture is a linear head on the mean token, and has no fusion.

    A compact model is such a title model, frozen, whose logits a fusion corrects when there is
    an image. With few images that keeps all that was learned from the many titles.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.title_encoder = TitleEncoder(spec)
        self.tokenizer = self.title_encoder.tokenizer
        self.title_head = None
        if spec.compact or spec.architecture == "title":
            self.title_head = nn.Linear(self.title_encoder.width, spec.outputs)
        self.image_encoder = None
        if spec.architecture not in ("title", "text"):
            self.image_encoder = ImageEncoder(spec, FUSIONS[spec.architecture].layout)
        self.image_size = self.image_encoder.size if self.image_encoder else None
        self.fusion = self.new_fusion() if spec.architecture != "title" else None
        self.clues = None
        if spec.clues and self.image_encoder:
            self.clues = Probe(self._fusion_spec, self.title_encoder, self.image_encoder.width)
        self.learned = {name for name, p in self.named_parameters() if p.requires_grad}
        self.phrases = self.ranges = self.title_ranges = None
        if self.image_encoder:
            self.learned |= {f"image_encoder.{name}" for name in self.image_encoder.adapted}
        if spec.int8_titles:
            self.title_ranges = ActivationRanges(self.title_encoder.layers)
            self.learned.add("title_ranges.values")
        if spec.phrases and spec.ordinary:
            words = self.title_encoder.embeddings.word_embeddings.num_embeddings
            self.phrases = Phrases(words, self.tokenizer.pad_id)
            self.learned.add("phrases.log_odds")
        if spec.int8 and self.image_encoder and (blocks := self.image_encoder.blocks_for_int8()):
            self.ranges = ActivationRanges(blocks)
            self.learned.add("ranges.values")
        if self.clues:
            self.clues.requires_grad_(False)
        if spec.compact and self.title_head:
            self.title_encoder.freeze()
            self.title_head.requires_grad_(False)

    @property
    def _fusion_spec(self) -> Spec:
        return self.spec.model_copy(update={"ordinary": False}) if self.spec.compact else self.spec

    @property
    def probe(self) -> Probe | None:
        """The part that `probe_fitting` sets, if there is one."""
        return self.fusion if isinstance(self.fusion, Probe) else self.clues

    def new_fusion(self) -> Fusion:
        spec = self._fusion_spec
        build: Callable[..., Fusion] = FUSIONS[spec.architecture]
        return build(
            spec, self.title_encoder, self.image_encoder.width if self.image_encoder else 0
        )

    def encode_title(self, ids: Tensor) -> Tensor:
        """In place of ids, this also takes the cached output of the encoder's frozen layers."""
        if ids.is_floating_point():
            return self.title_encoder.upper(ids, token_mask(ids))
        return self.title_encoder(ids)

    def encode_image(self, pixels: Tensor) -> Tensor:
        assert self.image_encoder
        return self.image_encoder(pixels)

    def summarise(self, states: Tensor) -> Tensor:
        return self.fusion.summarise(states) if self.fusion else mean_token(states)[:, None]

    def classify(self, states: Tensor, image: Tensor | None) -> Tensor:
        logits: Tensor
        if self.title_head is None:
            assert self.fusion
            logits = self.fusion(states, image)
            return logits
        logits = self.title_head(mean_token(states))
        if self.fusion is None or image is None:
            return logits
        evidence = self.fusion(states, image).float()
        if self.clues:
            evidence = evidence + self.clues(states, image).float()
        if self.spec.ordinary:
            other = (1 - _ORDINARY_LOOKS_TRUE) / (self.spec.ways - 1)
            looks = [
                _ORDINARY_LOOKS_TRUE if c == "true" else other for c in CLASSES[self.spec.ways]
            ]
            ordinary = (evidence + evidence.new_tensor(looks).log()).logsumexp(1, keepdim=True)
            evidence = torch.cat([evidence, ordinary], 1)
        return logits + evidence
