"""The 12-in-1 checkpoint's names, spelled out here as its repository has them."""

import pytest
import torch

from feedsift.errors import FeedsiftError
from feedsift.models.checkpoint import Checkpoint

TEXT, INNER, VISION, FEATURES = 32, 64, 48, 16


def original_state_dict():
    shapes = {}

    def linear(name, inputs, outputs):
        shapes.update({f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)})

    def norm(name, width):
        shapes.update({f"{name}.weight": (width,), f"{name}.bias": (width,)})

    def feed_forward(prefix, width, inner):
        linear(f"{prefix}intermediate.dense", width, inner)
        linear(f"{prefix}output.dense", inner, width)
        norm(f"{prefix}output.LayerNorm", width)

    for name, rows in (("word", 24), ("position", 512), ("token_type", 2), ("task", 20)):
        shapes[f"bert.embeddings.{name}_embeddings.weight"] = (rows, TEXT)
    norm("bert.embeddings.LayerNorm", TEXT)
    linear("bert.v_embeddings.image_embeddings", FEATURES, VISION)
    linear("bert.v_embeddings.image_location_embeddings", 5, VISION)
    norm("bert.v_embeddings.LayerNorm", VISION)
    for layer, width, inner in (
        ("layer.0", TEXT, INNER),
        ("layer.1", TEXT, INNER),
        ("v_layer.0", VISION, VISION),
    ):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"bert.encoder.{layer}.attention.{part}", width, width)
        norm(f"bert.encoder.{layer}.attention.output.LayerNorm", width)
        feed_forward(f"bert.encoder.{layer}.", width, inner)
    connection = "bert.encoder.c_layer.0"
    for stream, width in ((1, VISION), (2, TEXT)):
        for part in ("query", "key", "value"):
            linear(f"{connection}.biattention.{part}{stream}", width, VISION)
        linear(f"{connection}.biOutput.dense{stream}", VISION, width)
        linear(f"{connection}.biOutput.q_dense{stream}", VISION, width)
        norm(f"{connection}.biOutput.LayerNorm{stream}", width)
    feed_forward(f"{connection}.v_", VISION, VISION)
    feed_forward(f"{connection}.t_", TEXT, 4 * TEXT)
    linear("bert.t_pooler.dense", TEXT, VISION)
    linear("bert.v_pooler.dense", VISION, VISION)
    linear("cls.bi_seq_relationship", VISION, 2)
    linear("vil_prediction.logit_fc.0", VISION, 2 * VISION)
    return {f"module.{name}": torch.randn(shape).half().float() for name, shape in shapes.items()}


def start_from(workshop, weights, path):
    torch.save(weights, path)
    options = {"vilbert_weights": path, "width": VISION, "epochs": 1, "learning_rate": 1e-12}
    return Checkpoint.open(workshop.train("from-12-in-1", "vilbert", **options)).network()


def test_every_weight_arrives_in_its_place_and_survives_the_checkpoint(workshop, tmp_path):
    weights = original_state_dict()
    network = start_from(workshop, weights, tmp_path / "multi_task_model.bin")
    places = {
        "embeddings.word_embeddings": network.title_encoder.embeddings.word_embeddings,
        "encoder.layer.0.attention.self.key": network.title_encoder.layers[0].attention.self.key,
        "encoder.layer.1.output.dense": network.fusion.layer[0].output.dense,
        "encoder.v_layer.0.intermediate.dense": network.fusion.v_layer[0].intermediate.dense,
        "encoder.c_layer.0.biattention.query2": network.fusion.c_layer[0].biattention.query2,
        "v_embeddings.image_embeddings": network.fusion.v_embeddings.image_embeddings,
        "t_pooler.dense": network.fusion.t_pooler.dense,
    }
    for name, module in places.items():
        assert torch.allclose(module.weight, weights[f"module.bert.{name}.weight"], atol=1e-4)


def test_a_missing_weight_is_named(workshop, tmp_path):
    weights = original_state_dict()
    del weights["module.bert.v_pooler.dense.bias"]
    with pytest.raises(FeedsiftError, match=r"v_pooler\.dense\.bias is missing"):
        start_from(workshop, weights, tmp_path / "cut.bin")
