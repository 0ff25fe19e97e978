"""The alternative to serving a model: the same weights in eager PyTorch."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import pad

from feedsift.images.preparation import prepare_image
from feedsift.inference.calibration import Calibration, Scaling
from feedsift.models.checkpoint import Checkpoint, Header, round_for_saving, save_checkpoint
from feedsift.models.data.dataset import Example
from feedsift.models.networks import build_network
from feedsift.models.networks.adapters import merge_adapters
from feedsift.models.training.recipes import recipe
from feedsift.text.language import is_english

from .random_encoders import with_available_encoders


def full_size(
    architecture: str, trained: Path | None, folder: Path, titles: list[str]
) -> Checkpoint:
    """Without `trained`, the fusion is random: as fast as a trained one, but not as decided."""
    if trained:
        return Checkpoint.open(trained / f"{architecture}.safetensors")
    spec, schedule = recipe(architecture, compact=False)
    spec = with_available_encoders(spec, folder, titles)
    torch.manual_seed(0)
    network, scaling = build_network(spec), Scaling(bias=[0] * 6, risk_bias=[0] * 6)
    round_for_saving(network)
    calibration = Calibration(title=scaling, image=scaling, decisive=1, review=1, flag=1)
    header = Header(spec=spec, calibration=calibration, schedule=schedule, trained_on={})
    save_checkpoint(path := folder / f"{architecture}.safetensors", network, header, None)
    return Checkpoint.open(path)


def shipped_default(folder: Path, titles: list[str]) -> Checkpoint:
    """On random encoders if the real ones are missing. It then counts as untrained."""
    shipped = Checkpoint.open("default")
    spec = with_available_encoders(shipped.header.spec, folder, titles)
    if spec == shipped.header.spec:
        return shipped
    return Checkpoint(
        shipped.path, shipped.header.model_copy(update={"spec": spec, "trained_on": {}})
    )


class Eager:
    def __init__(self, checkpoint: Checkpoint, device: str = "cpu") -> None:
        self._network, self._device = checkpoint.network().to(device), device
        self.scaling = checkpoint.header.calibration.image
        merge_adapters(self._network)

    def prepare(self, examples: list[Example]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Token ids and pixels, as a worker makes them. This is not timed."""
        return [
            (
                self._network.tokenizer(post.title if is_english(post.title) else ""),
                prepare_image(image.read_bytes(), self._network.image_size),
            )
            for post, _, image in examples
        ]

    @torch.inference_mode()
    def top_classes(self, posts: list, batch: int, tokens: int = 0, *, bf16: bool = False):
        """Pads to `tokens`. Without, it sorts by length and pads to the longest of a batch."""
        pad_id, classes = self._network.tokenizer.pad_id, np.zeros(len(posts), int)
        titles = [torch.from_numpy(ids[ids != pad_id]).long() for ids, _ in posts]
        order = np.argsort([len(title) for title in titles])
        for rows in np.split(order, range(batch, len(order), batch)):
            longest = tokens or len(titles[rows[-1]])
            ids = [pad(titles[row], (0, longest - len(titles[row])), value=pad_id) for row in rows]
            pixels = torch.from_numpy(np.stack([posts[row][1] for row in rows])).to(self._device)
            with torch.autocast(self._device, torch.bfloat16) if bf16 else nullcontext():
                logits = self._network(
                    torch.stack(ids).to(self._device), self._network.encode_image(pixels)
                )
            classes[rows] = self.scaling.scores(logits.float().cpu().numpy()).argmax(1)
        return classes
