"""The posts that are timed. A seed chooses them, so no run repeats another's."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from feedsift.common.image_folder import find_image
from feedsift.models.data.dataset import Example, read_examples
from feedsift.models.training.calibrate import class_weights
from feedsift.reading import read_posts
from feedsift.records.post import Post
from feedsift.stack.samples import SAMPLES

Delay = Callable[[random.Random], float]


def no_delay(_: random.Random) -> float:
    return 0


def web_delay(chance: random.Random) -> float:
    """Seconds: a median of 0.08, and 3 for one image in a hundred."""
    return 3 if chance.random() < 0.01 else chance.lognormvariate(math.log(0.08), 0.5)


@dataclass(frozen=True)
class Traffic:
    images: Path
    examples: list[Example]
    weights: np.ndarray

    @classmethod
    def read(cls, fakeddit: Path | None) -> "Traffic":
        """In Fakeddit's natural mix, 30% of the images are full-size and the rest are previews."""
        if fakeddit is None:
            posts = [post for _, post in read_posts(SAMPLES / "posts.jsonl")]
            examples = [Example(p, 0, image) for p in posts if (image := find_image(SAMPLES, p.id))]
            return cls(SAMPLES, examples, np.ones(len(examples)))
        images = fakeddit / "images"
        examples = [e for e in read_examples(fakeddit / "with_images.tsv", 6, images) if e.image]
        mix = np.bincount([e.label for e in read_examples(fakeddit / "multimodal_validate.tsv", 6)])
        weights = class_weights(np.array([example.label for example in examples]), mix)
        return cls(images, examples, weights)

    def draw(self, count: int, seed: int) -> list[Example]:
        return random.Random(seed).choices(self.examples, self.weights, k=count)

    def posts(self, count: int, seed: int, host: str, delay: Delay = no_delay) -> list[Post]:
        return self.posts_of(self.draw(count, seed), seed, host, delay)

    @staticmethod
    def posts_of(
        examples: list[Example], seed: int, host: str, delay: Delay = no_delay
    ) -> list[Post]:
        """Each has an id and a URL of its own, so that no download is shared."""
        chance = random.Random(f"delays {seed}")
        return [
            replace(
                post,
                id=f"{seed}-{n}",
                images=(f"http://{host}/{round(1000 * delay(chance))}/{image.name}?{seed}-{n}",),
            )
            for n, (post, _, image) in enumerate(examples)
        ]
