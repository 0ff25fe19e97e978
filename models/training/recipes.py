"""The settings that `feedsift train --model NAME` starts from."""

from typing import Any

from feedsift.errors import FeedsiftError
from feedsift.models.spec import Schedule, Spec

_SIGLIP = "google/siglip2-base-patch16-224"
_DETR = "facebook/detr-resnet-50"
_STUDY = {"learning_rate": 5e-5, "epochs": 3}
_ON_TITLE_MODEL = {"compact": True, "image_encoder": _SIGLIP, "image_dropout": 0}
# Detail beyond this size tells more about how an image was saved than about its class.
_BLURRED = {"image_size": 160, "image_views": 3}

FULL_SIZE: dict[str, dict[str, Any]] = {
    "title": {
        "title_encoder": "intfloat/e5-base-v2",
        "image_encoder": None,
        "unfrozen_layers": 9,
        "adapter_rank": 32,
        "int8_titles": True,
        "phrases": True,
        "filler": True,
        "epochs": 3,
        "batch_size": 128,
        "learning_rate": 8e-4,
        "warm_up": 0.05,
        "ordinary_ratio": 0.7,
        "validation_rows": 4000,
    },
    "text": {**_STUDY, "image_encoder": None},
    "baseline": _STUDY,
    "mbert": {**_STUDY, "int8": True, "int8_titles": True},
    "film": _STUDY,
    "mac": _STUDY,
    "murel": {**_STUDY, "detector": _DETR},
    "vilbert": {"detector": _DETR, "regions": 100, "unfrozen_layers": 12, "learning_rate": 2e-5},
    "ensemble": {},
}
COMPACT: dict[str, dict[str, Any]] = {
    "default": {**_ON_TITLE_MODEL, **_BLURRED, "int8": True, "image_adapter_rank": 12},
    "mbert": {
        **_ON_TITLE_MODEL,
        **_BLURRED,
        "clues": True,
        "int8": True,
        "width": 128,
        "epochs": 2,
        "learning_rate": 2e-4,
    },
    "vilbert": {
        **_ON_TITLE_MODEL,
        "detector": _DETR,
        "regions": 16,
        "width": 128,
        "depth": 2,
        "clues": True,
        "epochs": 2,
        "learning_rate": 2e-4,
    },
}


def recipe(model: str, *, compact: bool, **changes: Any) -> tuple[Spec, Schedule]:
    """`changes` are fields of either result. One that is None keeps the recipe's value."""
    recipes = COMPACT if compact or model == "default" else FULL_SIZE
    if model not in recipes:
        known = ", ".join(COMPACT if compact else ["default", *FULL_SIZE])
        raise FeedsiftError(
            f"there is no {'compact ' * compact}model `{model}`. Choose from {known}"
        )
    given = {name: value for name, value in changes.items() if value is not None}
    values = {"architecture": model, **recipes[model], **given}
    schedule = {name: values.pop(name) for name in Schedule.model_fields if name in values}
    return Spec(**values), Schedule(**schedule)
