"""The work on a post, as a careful user would write it. Both peers share it.

It runs in a peer's own environment, and takes its options as JSON on the command line.
"""

import io
import sys
import threading
from datetime import UTC, datetime

import numpy as np
import orjson
import redis
import requests
import tritonclient.http as triton
from PIL import Image, ImageOps
from tokenizers import Tokenizer

OPTIONS = orjson.loads(sys.argv[1])
CLASSES = ("true", "satire", "false_connection", "imposter", "manipulated", "misleading")
SIZE = (OPTIONS["image_size"],) * 2
CONSUMER = {
    "fetch.wait.max.ms": OPTIONS["fetch_wait_ms"],
    "session.timeout.ms": OPTIONS["session_ms"],
}
PRODUCER = {"acks": "all", "enable.idempotence": True, "linger.ms": OPTIONS["linger_ms"]}

_tokenizer = Tokenizer.from_file(OPTIONS["tokenizer"])
_tokenizer.enable_padding()
_tokenizer.enable_truncation(64)
_cache = redis.Redis.from_url(OPTIONS["redis"])


class _Connections(threading.local):
    """Neither client may be shared between threads."""

    def __init__(self):
        self.web = requests.Session()
        self.web.trust_env = False
        self.triton = None


_own = _Connections()


def with_pixels(post):
    response = _own.web.get(post["image_url"], timeout=10)
    response.raise_for_status()
    image = Image.open(io.BytesIO(response.content))
    image.draft("RGB", SIZE)
    ImageOps.exif_transpose(image, in_place=True)
    image = image if image.mode == "RGB" else image.convert("RGB")
    return post, np.asarray(image.resize(SIZE, Image.Resampling.BICUBIC, reducing_gap=2))


def judge_and_cache(batch):
    """Takes results of `with_pixels`. Gives the key and value of each verdict."""
    posts, pixels = zip(*batch, strict=True)
    titles = _tokenizer.encode_batch([post["title"] for post in posts])
    ids = np.array([title.ids for title in titles], np.int32)
    context = _infer("title", ids=ids).as_numpy("context")
    logits = _infer("image", context=context, pixels=np.stack(pixels)).as_numpy("logits")
    powers = np.exp(logits - logits.max(1, keepdims=True))
    pipeline, verdicts = _cache.pipeline(transaction=False), []
    for post, scores in zip(posts, powers / powers.sum(1, keepdims=True), strict=True):
        verdict = {
            "id": post["id"],
            "decided_at": datetime.now(UTC),
            "post": post,
            "scores": dict(zip(CLASSES, scores.tolist(), strict=True)),
            "label": CLASSES[scores.argmax()],
            "image": "used",
        }
        verdicts.append((post["id"].encode(), orjson.dumps(verdict)))
        pipeline.set(*verdicts[-1], ex=7 * 86_400)
    pipeline.execute()
    return verdicts


def _infer(part, **arrays):
    _own.triton = _own.triton or triton.InferenceServerClient(OPTIONS["triton"])
    inputs = [
        triton.InferInput(name, array.shape, triton.np_to_triton_dtype(array.dtype))
        for name, array in arrays.items()
    ]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array)
    return _own.triton.infer(f"{OPTIONS['model']}_{part}", inputs)
