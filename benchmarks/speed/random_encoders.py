"""Encoders of the real sizes with random weights, for a host that cannot download the real ones.

They take as long to run as the real ones, but their answers mean nothing.
"""

from collections.abc import Callable
from pathlib import Path

import torch
import transformers as hf

from feedsift.errors import FeedsiftError
from feedsift.models.networks.hub import pretrained
from feedsift.models.spec import Spec


def _bert(folder: Path, titles: list[str]) -> None:
    config = hf.BertConfig()
    hf.BertModel(config).save_pretrained(folder)
    tokenizer = hf.BertTokenizer().train_new_from_iterator(titles, config.vocab_size)
    tokenizer.save_pretrained(folder)


def _siglip(folder: Path, _titles: list[str]) -> None:
    hf.SiglipVisionModel(hf.SiglipVisionConfig()).save_pretrained(folder)
    hf.SiglipImageProcessor().save_pretrained(folder)


def _resnet(folder: Path, _titles: list[str]) -> None:
    _without_overflow(hf.ResNetModel(hf.ResNetConfig())).save_pretrained(folder)
    hf.ConvNextImageProcessor().save_pretrained(folder)


def _detr(folder: Path, _titles: list[str]) -> None:
    config = hf.DetrConfig(backbone_config=hf.ResNetConfig(out_features=["stage4"]))
    _without_overflow(hf.DetrForObjectDetection(config)).save_pretrained(folder)


def _without_overflow(model: hf.PreTrainedModel) -> hf.PreTrainedModel:
    """A random ResNet's values grow with each block, and would pass the limit of float16."""
    for name, values in model.state_dict().items():
        if name.endswith("running_var"):
            values.fill_(2)
    return model


# The defaults of each configuration class are the sizes of these models.
_WRITERS: dict[str, Callable[[Path, list[str]], None]] = {
    "google-bert/bert-base-uncased": _bert,
    "intfloat/e5-base-v2": _bert,
    "google/siglip2-base-patch16-224": _siglip,
    "microsoft/resnet-50": _resnet,
    "facebook/detr-resnet-50": _detr,
}


def with_available_encoders(spec: Spec, folder: Path, titles: list[str]) -> Spec:
    """Replaces each encoder that cannot be loaded. A tokenizer is learned from `titles`."""
    replaced = {}
    for field in ("title_encoder", "image_encoder", "detector"):
        name = getattr(spec, field)
        if name in _WRITERS and not _is_available(name):
            place = folder / _WRITERS[name].__name__.lstrip("_")
            if not place.exists():
                torch.manual_seed(0)
                _WRITERS[name](place, titles)
            print(f"{name} cannot be loaded, so one with random weights takes its place.")
            replaced[field] = str(place)
    return spec.model_copy(update=replaced)


def _is_available(name: str) -> bool:
    try:
        pretrained(hf.AutoConfig, name)
    except FeedsiftError:
        return False
    return True
