"""Exports the networks that matching needs. They are pretrained, and used as they are."""

import hashlib
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch
from onnx import compose
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel

from feedsift.common.terminal import stderr
from feedsift.inference.card import Card, MatcherCard
from feedsift.inference.repository import Repository
from feedsift.inference.shipped import MATCHERS, SHIPPED_VERSION, claim_scoring, shipped_digest
from feedsift.inference.triton_configs import Target
from feedsift.models.networks.blocks import mean_token
from feedsift.models.networks.hub import pretrained
from feedsift.models.networks.title_encoder import TitleEncoder
from feedsift.models.spec import Spec

from .onnx_file import write_onnx

_OCR_FILES = {"detect": "PP-OCRv6_det_small.onnx", "read": "PP-OCRv6_rec_small.onnx"}
# These networks take BGR from -1 to 1, and `read` gives a score for each of 18,000 characters.
_BEFORE_OCR = """(uint8[batch, rows, columns, 3] pixels) => (float[batch, 3, rows, columns] bgr)
    <float half = {127.5}, int64[3] reversed = {2, 1, 0}> {
    numbers = Cast<to = 1>(pixels)
    centred = Sub(numbers, half)
    scaled = Div(centred, half)
    planes = Transpose<perm = [0, 3, 1, 2]>(scaled)
    bgr = Gather<axis = 1>(planes, reversed)
}"""
_AFTER_OCR = {
    "detect": """(float[batch, 1, rows, columns] raw) => (float[batch, rows, columns] values) {
        values = Squeeze<axes = [1]>(raw)
    }""",
    "read": """(float[batch, steps, classes] raw) => (float[batch, steps] values) {
        best = ArgMax<axis = 2, keepdims = 0>(raw)
        values = Cast<to = 1>(best)
    }""",
}


class _ClaimGraph(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.encoder = TitleEncoder(Spec(architecture="title", title_encoder=name))

    def forward(self, ids: Tensor) -> Tensor:
        return normalize(mean_token(self.encoder(ids.long())), dim=1)


class _PictureGraph(nn.Module):
    """DINOv2's first token, with the position table resized once and for all."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        dino = pretrained(AutoModel, name, dtype=torch.float32)
        processor = pretrained(AutoImageProcessor, name)
        self.mean, self.spread = (
            255 * torch.tensor(values) for values in (processor.image_mean, processor.image_std)
        )
        self.patches, self.first = dino.embeddings.patch_embeddings, dino.embeddings.cls_token
        self.encoder, self.norm = dino.encoder, dino.layernorm
        tokens = torch.zeros(1, 1 + (size // dino.config.patch_size) ** 2, dino.config.hidden_size)
        self.places = dino.embeddings.interpolate_pos_encoding(tokens, size, size)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(((pixels.float() - self.mean) / self.spread).permute(0, 3, 1, 2))
        tokens = torch.cat([self.first.expand(patches.shape[0], -1, -1), patches], 1) + self.places
        return normalize(self.norm(self.encoder(tokens).last_hidden_state[:, 0]), dim=1)


@torch.no_grad()
def export_matcher(name: str, repository: Repository, target: Target) -> Card:
    recipe = MATCHERS[name]
    claim = _ClaimGraph(recipe.claim_encoder).eval()
    picture = _PictureGraph(recipe.picture_encoder, recipe.picture_size).eval()
    ids = torch.from_numpy(claim.encoder.tokenizer("one two three")).repeat(2, 1)
    pixels = torch.zeros(2, recipe.picture_size, recipe.picture_size, 3, dtype=torch.uint8)
    encoders = f"{recipe.claim_encoder} {recipe.picture_encoder} {recipe.picture_size}"
    with TemporaryDirectory() as folder, stderr.status("Exporting the graphs"):
        staged, batch = Path(folder, "staged"), {"values": {0: "batch"}, "pixels": {0: "batch"}}
        axes = {"ids": {0: "batch", 1: "tokens"}, "values": {0: "batch"}}
        write_onnx(claim, {"ids": ids}, ["values"], staged / "claim", axes)
        write_onnx(picture, {"pixels": pixels}, ["values"], staged / "picture", batch)
        facts = {part: _write_ocr(part, staged / part) for part in _OCR_FILES}
        card = MatcherCard(
            name=name,
            version=0,
            digest=shipped_digest(name) or "",
            tokenizer=claim.encoder.tokenizer.definition,
            pad_id=claim.encoder.tokenizer.pad_id,
            encoders=hashlib.sha256(encoders.encode()).hexdigest()[:12],
            claim_width=claim(ids).shape[1],
            picture_size=recipe.picture_size,
            picture_width=picture(pixels).shape[1],
            alphabet=[*facts["read"]["character"].splitlines(), " "],
            claim_scoring=claim_scoring(name),
        )
        return repository.add(card, staged, target, SHIPPED_VERSION)


def _write_ocr(part: str, folder: Path) -> dict[str, str]:
    """Wraps one of RapidOCR's networks, and returns its metadata."""
    network = onnx.load(str(files("rapidocr") / "models" / _OCR_FILES[part]))
    header = (
        f'<ir_version: {network.ir_version}, opset_import: ["": {network.opset_import[0].version}]>'
    )
    before, after = (
        onnx.parser.parse_model(f"{header} {part} {text}")
        for text in (_BEFORE_OCR, _AFTER_OCR[part])
    )
    joined = compose.merge_graphs(
        before.graph, network.graph, [("bgr", network.graph.input[0].name)]
    )
    joined = compose.merge_graphs(joined, after.graph, [(network.graph.output[0].name, "raw")])
    before.graph.CopyFrom(joined)
    folder.mkdir(parents=True)
    onnx.save(before, folder / "model.onnx")
    return {fact.key: fact.value for fact in network.metadata_props}
