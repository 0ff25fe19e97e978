"""`feedsift export`: a checkpoint becomes a new version in a model repository."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor, nn

from feedsift.common.terminal import stderr
from feedsift.errors import FeedsiftError
from feedsift.images.preparation import prepare_image
from feedsift.inference.calibration import softmax
from feedsift.inference.card import ModelCard
from feedsift.inference.repository import Repository
from feedsift.inference.shipped import SHIPPED_VERSION, shipped_weights
from feedsift.inference.triton_configs import Target
from feedsift.model_repo.backend.openvino_session import OpenVinoSession
from feedsift.model_repo.backend.splitting import run_batch
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.networks import Network
from feedsift.models.networks.adapters import merge_adapters
from feedsift.models.networks.detectors import MaskRcnn
from feedsift.stack.samples import SAMPLES

from .gpu_program import write_gpu_program
from .graphs import ImageGraph, TitleGraph, card_of
from .int8 import write_int8_images, write_int8_titles
from .onnx_file import write_onnx

TOLERANCE = 1e-3
# Batches of three lengths, all different from the one that the graph is traced with.
_CHECK_TITLES = (
    ("a cat", "moon over the bay"),
    ("the council votes to keep the old library open for another year after a long debate",),
    ("word " * 100, "a much longer title " * 9, "and another one of those " * 8),
)


@torch.no_grad()
def export(
    checkpoint: Checkpoint,
    name: str,
    repository: Repository,
    target: Target,
    *,
    force: bool = False,
) -> ModelCard:
    """Adds nothing unless the graphs give torch's scores.

    Without `force`, a model that reads only titles may not replace one that also sees images.
    """
    if checkpoint.header.spec.ways != 6:
        raise FeedsiftError(
            f"{checkpoint.path} is a {checkpoint.header.spec.ways}-way model, and a verdict needs "
            "all six classes. Train with `--ways 6`."
        )
    network = checkpoint.network()
    if network.image_size is None and not force and _sees_images(repository, name):
        raise FeedsiftError(
            f"`{name}` judges titles and images, and {checkpoint.path} reads only titles. Export "
            "it under another `--name`, or give `--force` to stop judging images."
        )
    merge_adapters(network)
    title, image = TitleGraph(network).eval(), ImageGraph(network).eval()
    with TemporaryDirectory() as folder, stderr.status("Exporting and checking the graphs"):
        staged = Path(folder, "staged")
        ids = _ids(network, ("one two three four five six seven eight nine",) * 2)
        write_onnx(
            title, {"ids": ids}, ["logits", "context"], staged / "title", _axes("ids", "context")
        )
        cases = [{"ids": _ids(network, titles)} for titles in _CHECK_TITLES]
        _check(title, staged / "title", cases)
        if network.title_ranges:
            write_int8_titles(staged / "title", network.title_ranges, network.tokenizer.pad_id)
        # Mask R-CNN's control flow depends on the picture, which `torch.export` cannot record.
        gpu = target.gpu and not _has_mask_rcnn(network)
        if gpu:
            write_gpu_program(title, {"ids": ids}, staged / "title", network.tokenizer)
        if size := network.image_size:
            # Mask R-CNN loops over its batch, so its graph holds for one image only.
            batch = 1 if _has_mask_rcnn(network) else 2
            example = {"context": title(ids[:batch])[1], "pixels": _pictures(batch, size)}
            axes = _axes("context") | {"pixels": {0: "batch"}}
            write_onnx(
                image,
                example,
                ["logits"],
                staged / "image",
                axes if batch > 1 else {"context": {1: "n"}},
            )
            contexts = [title(**case)[1] for case in cases]
            cases = [{"context": c, "pixels": _pictures(len(c), size)} for c in contexts]
            _check(image, staged / "image", cases)
            if gpu:
                write_gpu_program(image, example, staged / "image", network.tokenizer)
            if network.ranges:
                write_int8_images(staged / "image", network.ranges, size)
        version = SHIPPED_VERSION if checkpoint.path == shipped_weights(name) else None
        return repository.add(card_of(checkpoint, network, name), staged, target, version)


def _sees_images(repository: Repository, name: str) -> bool:
    """A shipped model counts even before its first export."""
    if current := repository.newest(name):
        return "image" in current.parts
    shipped = shipped_weights(name)
    return shipped is not None and Checkpoint.open(shipped).header.spec.architecture != "title"


def _ids(network: Network, titles: tuple[str, ...]) -> Tensor:
    rows = [torch.from_numpy(network.tokenizer(title)) for title in titles]
    return nn.utils.rnn.pad_sequence(rows, True, network.tokenizer.pad_id)


def _pictures(count: int, size: int) -> Tensor:
    files = sorted(SAMPLES.glob("*.jpg"))[count : 2 * count]
    return torch.from_numpy(np.stack([prepare_image(file.read_bytes(), size) for file in files]))


def _has_mask_rcnn(network: Network) -> bool:
    return any(isinstance(module, MaskRcnn) for module in network.modules())


def _axes(*names: str) -> dict[str, dict[int, str]]:
    return {name: {0: "batch", 1: f"{name}_tokens"} for name in names} | {"logits": {0: "batch"}}


def _check(module: nn.Module, folder: Path, cases: list[dict[str, Tensor]]) -> None:
    graph = OpenVinoSession(folder / "model.onnx", "f32")
    for inputs in cases:
        expected = softmax(module(**inputs)[0].numpy())
        found = softmax(run_batch(graph, {k: v.numpy() for k, v in inputs.items()})["logits"])
        difference = np.abs(found - expected).max()
        if not difference <= TOLERANCE:
            raise FeedsiftError(
                f"nothing was exported: the {folder.name} graph's scores differ from torch's by "
                f"{difference:.2g}, and the limit is {TOLERANCE}"
            )
