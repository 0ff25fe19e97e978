"""The parts of serving on a CPU that need no model."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from feedsift.model_repo.backend.feature_cache import FeatureCache
from feedsift.models.export.quantising import round_weights


@given(st.integers(0, 2**32), st.integers(1, 9))
def test_two_neighbouring_weights_never_overflow_sixteen_bits(seed, inputs):
    weights = np.random.default_rng(seed).standard_t(2, (4, inputs, 3, 3)).astype(np.float32)
    whole, scale = round_weights(weights)
    assert (np.abs(whole * scale - weights) <= 0.5001 * scale).all()
    pairs = np.add.reduceat(whole.astype(int), range(0, inputs, 2), axis=1)
    assert 255 * np.abs(pairs).max() < 2**15


def test_the_cache_keeps_the_pictures_that_were_seen_last_and_tells_shapes_apart():
    encoded = []

    def encode(inputs):
        encoded.append(inputs["pixels"].flat[0])
        return {"values": np.full(100_000, inputs["pixels"].flat[0], np.float32)}

    cache = FeatureCache(encode, megabytes=1)
    for shade in (1, 2, 1, 3, 1, 2):
        assert cache(np.full((1, 2, 4, 3), shade, np.uint8))["values"][0] == shade
    cache(np.full((1, 4, 2, 3), 2, np.uint8))
    assert encoded == [1, 2, 3, 2, 2]
    assert FeatureCache(encode, megabytes=0)(np.full((1, 1, 1, 3), 7, np.uint8))["values"][0] == 7
