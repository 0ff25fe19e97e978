"""Pretrained encoders, by their name on the Hugging Face hub or by a folder."""

from typing import Any

import transformers
from huggingface_hub.utils.tqdm import enable_progress_bars

from feedsift.errors import FeedsiftError

# Loading only a part of a model is intended, and needs no report. Downloads keep their bars.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
enable_progress_bars()


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise FeedsiftError(f"the pretrained model {name} cannot be loaded: {error}") from error
