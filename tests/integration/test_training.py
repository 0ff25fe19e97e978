"""What `train` and `export` promise, beyond learning."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torchvision.models.detection import maskrcnn_resnet50_fpn

from feedsift.errors import FeedsiftError
from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import Target
from feedsift.model_repo.backend import openvino_session
from feedsift.model_repo.backend.openvino_session import (
    INT8_FILE,
    SAFE_WITHOUT_VNNI,
    OpenVinoSession,
)
from feedsift.model_repo.backend.splitting import run_batch
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.data import filler
from feedsift.models.networks.adapters import merge_adapters
from feedsift.models.networks.image_encoder import ImageEncoder
from feedsift.models.networks.phrases import Phrases
from feedsift.models.training import run, trainer
from feedsift.models.training.averaging import averaged
from feedsift.stack.processes import LOOPBACK, free_ports
from feedsift.text.tokenizing import MAX_TOKENS, TitleTokenizer
from tests.support import tiny
from tests.support.int8 import float_and_int8_logits
from tests.support.models import command
from tests.support.tools import slow


def same_weights(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(
    workshop, monkeypatch, capsys
):
    unbroken = workshop.train("unbroken", "mbert", epochs=1)
    assert not same_weights(unbroken, workshop.train("reseeded", "mbert", epochs=1, seed=1))

    calls, loss = iter(range(100)), trainer.cross_entropy

    def interrupt(*arguments, **options):
        if next(calls) == 7:
            raise RuntimeError("power cut")
        return loss(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="power cut"):
        patch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(trainer, "cross_entropy", interrupt)
        workshop.train("resumed", "mbert", epochs=1)
    assert same_weights(unbroken, workshop.train("resumed", "mbert", epochs=1, resume=True))
    assert "Resuming at step 7" in capsys.readouterr().err
    assert not list(workshop.folder.glob("resumed.*.resume"))


def test_frozen_image_features_are_computed_once(workshop, checkpoint, monkeypatch):
    monkeypatch.setattr(ImageEncoder, "forward", None)
    assert workshop.train("again", "baseline", epochs=1).exists()


def test_only_the_unfrozen_layers_are_trained_and_stored(workshop):
    names = load_file(workshop.train("one-layer", "text", epochs=1, unfrozen_layers=1))
    assert {name.split(".")[2] for name in names if name.startswith("title_encoder")} == {"1"}


@slow
def test_two_processes_train_one_model(workshop, tmp_path):
    out = tmp_path / "two.safetensors"
    options = tiny.options(workshop.encoders, "mbert", out=out, epochs=12)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += [f"--master-addr={LOOPBACK}", f"--master-port={free_ports(1)[0]}"]
    done = subprocess.run(
        [*launch, "-m", "feedsift", "train", workshop.data, *options],
        env=os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Saved") == 1
    assert "posts with images, weighted to the validation mix: 100.0%" in done.stderr


@pytest.mark.parametrize("ways", [2, 3])
def test_fewer_classes_train_and_evaluate_but_are_not_served(workshop, tmp_path, capsys, ways):
    path = workshop.train(f"ways{ways}", "mbert", ways=ways)
    test, images = workshop.data / "multimodal_test_public.tsv", workshop.data / "images"
    command("evaluate", test, "--model", path, "--images", images, "--json")
    figures = json.loads(capsys.readouterr().out)
    assert (figures["accuracy"] >= 0.95, len(figures["error_by_class"])) == (True, ways)
    with pytest.raises(FeedsiftError, match="all six classes"):
        workshop.export(path, "few", tmp_path)


def test_one_command_trains_the_title_model_and_then_cross_validates_the_default(
    workshop, tmp_path, capsys
):
    data = shutil.copytree(workshop.data, tmp_path / "data")
    for image in (data / "images").glob("validate*"):
        image.unlink()
    options = tiny.options(
        workshop.encoders, "default", image_encoder=workshop.encoders / "siglip", epochs=1
    )
    command("train", data, *options, "--fold", 2, "--out", tmp_path / "d.safetensors")
    assert "fold 4 of 4" in capsys.readouterr().err
    header = Checkpoint.open(tmp_path / "d.safetensors").header
    assert (header.held_out_fold, header.title_file.name) == (2, "d-title.safetensors")
    assert 150 < header.trained_on["images"] < 220
    (tmp_path / "d-title.safetensors").unlink()
    with pytest.raises(FeedsiftError, match="needs the d-title"):
        Checkpoint.open(tmp_path / "d.safetensors").network()


def test_an_export_that_differs_from_torch_is_refused(workshop, checkpoint, tmp_path, monkeypatch):
    infer = OpenVinoSession.__call__

    def skewed(graph, inputs):
        outputs = infer(graph, inputs)
        return outputs | {"logits": outputs["logits"] * 0.9}

    monkeypatch.setattr(OpenVinoSession, "__call__", skewed)
    with pytest.raises(FeedsiftError, match="differ from torch's"):
        workshop.export(checkpoint, "skewed", tmp_path)
    assert not list(tmp_path.iterdir())


@slow
def test_mask_rcnn_gives_regions_in_training_and_in_the_exported_graph(workshop, tmp_path):
    torch.manual_seed(0)
    weights = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    torch.save(weights, tmp_path / "rcnn.pth")
    detector = f"maskrcnn_resnet50_fpn:{tmp_path / 'rcnn.pth'}"
    path = workshop.train("rcnn", "murel", detector=detector, max_rows=12, epochs=1)
    boxes = (
        Checkpoint.open(path)
        .network()
        .encode_image(torch.tensor(np.asarray(tiny.picture(0, size=(320, 320))))[None])[0, :, -5:]
    )
    assert (boxes >= 0).all() and (boxes <= 1).all() and (boxes[1:, -1] < 1).any()
    workshop.export(path, "rcnn", tmp_path / "model_repo")
    assert Repository(tmp_path / "model_repo").newest("rcnn").image_size == 320
    with pytest.raises(FeedsiftError, match="one image at a time"):
        Repository(tmp_path / "model_repo").configure("rcnn", Target("onnxruntime"))


def test_two_runs_are_averaged_into_one_model(workshop, monkeypatch):
    options = {"adapter_rank": 2, "epochs": 1}
    first = workshop.train("first-run", "title", **options)
    second = []
    monkeypatch.setattr(run, "averaged", lambda n, c: second.append(n) or averaged(n, c))
    both = workshop.train("both-runs", "title", seed=1, average_with=first, **options)
    networks = [Checkpoint.open(first).network(), second[0], Checkpoint.open(both).network()]
    for network in networks:
        merge_adapters(network)
    one, other, mean = (n.title_encoder.layers[1].output.dense.weight for n in networks)
    assert torch.allclose(mean, (one + other) / 2, atol=(one - other).abs().max().item() / 100)
    with pytest.raises(FeedsiftError, match="the same options"):
        workshop.train("mismatch", "title", average_with=first, adapter_rank=3)


def test_filler_is_added_without_cutting_the_title():
    title, everyday = np.array([2, *[7] * 50, 3]), [np.array([2, *[9] * 18, 3])]
    for seed in range(20):
        ids = filler.padded([title], everyday, np.random.default_rng(seed))[0].tolist()
        assert (len(ids), ids[0], ids[-1], ids.count(7)) == (MAX_TOKENS, 2, 3, 50)


def test_a_batch_gets_filler_of_about_one_length():
    everyday = [np.array([2, *[9] * words, 3]) for words in range(1, 17) for _ in range(4)]
    for seed in range(20):
        batch = filler.padded([np.array([2, 7, 3])] * 32, everyday, np.random.default_rng(seed))
        assert max(map(len, batch)) - min(map(len, batch)) <= 2


def test_further_training_pads_the_flagged_fakes_and_stays_near_its_start(workshop, monkeypatch):
    first = workshop.train("to-go-on-from", "title", epochs=1, adapter_rank=2)
    calibration, fit, seen = Checkpoint.open(first).header.calibration, trainer.Trainer.fit, {}
    adapter = "title_encoder.layers.1.output.dense.up.weight"

    def watched(self, network, rows, to_pad, state_file):
        fakes = rows[self.corpus.labels[rows] > 0]
        risks = calibration.title.risk(self.predict(network, fakes).numpy())
        seen.update(flagged=fakes[risks >= calibration.flag], fakes=fakes, to_pad=to_pad)
        fit(self, network, rows, to_pad, state_file)
        seen["trained"] = network.get_parameter(adapter).detach().clone()

    monkeypatch.setattr(trainer.Trainer, "fit", watched)
    further = workshop.train("gone-on", "title", start_from=first, epochs=1)
    assert np.array_equal(seen["to_pad"], seen["flagged"])
    assert 0 < len(seen["to_pad"]) < len(seen["fakes"])
    before, after = (load_file(path)[adapter].float() for path in (first, further))
    moved = (after - before).norm() / (seen["trained"] - before).norm()
    assert moved.item() == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--title-model", "title", "--image-size", 128], "has 160. .* give --distil-steps"),
        (["--title-model", "title", "--ways", 2], "--ways 2 does not fit"),
        (["--start-from", "title", "--adapter-rank", 8], "--adapter-rank 8 does not fit"),
        (["--start-from", "title", "--model", "mbert"], "--model cannot be `mbert`"),
    ],
)
def test_an_option_that_a_checkpoint_would_overrule_is_refused(workshop, options, message):
    with pytest.raises(FeedsiftError, match=message):
        command("train", workshop.data, "--ordinary", workshop.data / "ordinary", *options)


def test_title_thresholds_hold_for_ordinary_posts_with_pictures_too(workshop, tmp_path):
    (tmp_path / "images").mkdir()
    for number in range(3):
        tiny.picture(0).save(tmp_path / "images" / f"photo{number}.jpg")
    rows = [f"photo{number}\ta {tiny.ANIMALS[1]}" for number in range(3)]
    (tmp_path / "train.tsv").write_text("\n".join(["id\ttitle", *rows]))
    alone = workshop.train("without-photos", "title", epochs=2)
    both = workshop.train("with-photos", "title", "--ordinary", tmp_path, epochs=2)
    before, after = (Checkpoint.open(path).header.calibration for path in (alone, both))
    assert after.review > before.review


def test_a_distilled_image_encoder_takes_fewer_tokens_and_can_be_taken_over(workshop, tmp_path):
    title = workshop.train("for-distilling", "title", epochs=1, adapter_rank=2)
    options = {"image_encoder": workshop.encoders / "siglip", "title_model": title}
    options["max_rows"] = 102
    first = workshop.train("distilled", "default", image_size=16, distil_steps=3, **options)
    second = workshop.train("taken-over", "default", image_model=first, seed=1, **options)
    one, other = (Checkpoint.open(path).network().image_encoder for path in (first, second))
    pixels = torch.tensor(np.asarray(tiny.picture(0, size=(16, 16))))[None]
    assert other.grid(pixels).shape[1] == 4
    assert other.get_parameter("backbone.encoder.layers.0.mlp.fc1.up.weight").any()
    assert torch.equal(one(pixels), other(pixels))
    workshop.export(second, "small", tmp_path)


def test_phrases_tell_fakes_from_ordinary_posts_whatever_the_padding():
    phrases = Phrases(vocabulary=10, pad_id=0)
    fake, ordinary = torch.tensor([[1, 2, 3]]), torch.tensor([[3, 2, 1]])
    phrases.fit([fake] * 9, [ordinary] * 50)
    assert phrases(ordinary) < 0 < phrases(fake) == phrases(torch.tensor([[1, 2, 3, 0, 0]]))
    assert phrases(torch.tensor([[7, 8]])) == 0


def saved_as_format_1(checkpoint, path, weights, **int8_fields):
    header = Checkpoint.open(checkpoint).header.model_dump() | {"format": 1}
    for spec in header["spec"]["members"] or [header["spec"]]:
        del spec["int8"], spec["int8_titles"]
        spec.update(int8_fields)
    for added_later in ("phrases", "image_size") * (not int8_fields):
        del header["spec"][added_later]
    weights = {name: values for name, values in weights.items() if "title_ranges" not in name}
    save_file(weights, path, {"feedsift": json.dumps(header)})
    return Checkpoint.open(path).network()


@pytest.mark.parametrize(
    ("int8_fields", "has_ranges"),
    [
        # The first release had neither field.
        ({}, False),
        ({"int8": False, "int8_resnet": True}, True),
        # This field was for SigLIP, and so had no effect on a ResNet.
        ({"int8": True, "int8_resnet": False}, False),
    ],
)
def test_a_checkpoint_of_format_1_opens(checkpoint, tmp_path, int8_fields, has_ranges):
    weights = {k: v for k, v in load_file(checkpoint).items() if has_ranges or k != "ranges.values"}
    old = saved_as_format_1(checkpoint, tmp_path / "old", weights, **int8_fields)
    new = Checkpoint.open(checkpoint).network()
    ids = torch.from_numpy(new.tokenizer("my cat"))[None].long()
    expected = new.spec.model_copy(update={"int8": has_ranges, "int8_titles": False})
    assert (old.spec, old.image_size) == (expected, 224)
    assert bool(old.ranges) == has_ranges
    assert torch.equal(old(ids, None), new(ids, None))


def test_an_ensemble_of_format_1_opens(workshop, checkpoint, tmp_path):
    plain = workshop.train("plain-member", "baseline", epochs=1)
    both = workshop.train("old-ensemble", "ensemble", "--member", plain, "--member", checkpoint)
    old = saved_as_format_1(both, tmp_path / "old", load_file(both), int8=False, int8_resnet=True)
    added_later = {"members": {"__all__": {"int8_titles"}}}
    expected = Checkpoint.open(both).header.spec.model_dump(exclude=added_later)
    assert old.spec.model_dump(exclude=added_later) == expected
    assert [member.int8 for member in old.spec.members] == [False, True]


def test_a_resnet_in_int8_stays_close_to_float32(repository):
    repository = Repository(repository)
    card = repository.newest("tiny")
    path = repository.graph_file(card, "image")
    assert 'element_type="i8"' in path.with_name(INT8_FILE).read_text()
    ids = np.tile(TitleTokenizer(card.tokenizer, card.pad_id)("my cat"), (4, 1))
    inputs = {
        "context": OpenVinoSession(repository.graph_file(card, "title"), "f32")({"ids": ids})[
            "context"
        ],
        "pixels": np.stack([tiny.picture(n % 2, n).resize((224, 224)) for n in range(4)]),
    }
    exact, rounded = float_and_int8_logits(path, inputs)
    assert np.abs(rounded - exact).mean() < exact.std(0).mean() / 10


def test_a_picture_is_encoded_once_for_all_its_posts(repository):
    card = (repository := Repository(repository)).newest("tiny")
    tokenize = TitleTokenizer(card.tokenizer, card.pad_id)
    ids = np.stack([tokenize(f"my {animal}") for animal in tiny.ANIMALS])
    context = OpenVinoSession(repository.graph_file(card, "title"))({"ids": ids})["context"]
    inputs = {"context": context, "pixels": np.stack([tiny.picture(1, size=(224, 224))] * 3)}
    session = OpenVinoSession(repository.graph_file(card, "image"), cache_megabytes=1)
    logits = run_batch(session, inputs)["logits"]
    assert len(session._features._entries) == 1
    assert logits.argmax(1).tolist() == [tiny.label_of(animal, 1) for animal in range(3)]


def test_an_earlier_int8_graph_is_left_alone_where_it_would_overflow(
    repository, tmp_path, monkeypatch
):
    folder = shutil.copytree(repository / "tiny_image" / "1", tmp_path / "1")
    graph = folder / INT8_FILE
    graph.write_text(graph.read_text().replace(SAFE_WITHOUT_VNNI, "other"))
    monkeypatch.setattr(openvino_session, "_has_vnni", lambda: False)
    assert OpenVinoSession(folder / "model.onnx").path.name == "model.onnx"
    monkeypatch.setattr(openvino_session, "_has_vnni", lambda: True)
    assert OpenVinoSession(folder / "model.onnx").path == graph


def test_a_file_that_is_no_checkpoint_is_named(tmp_path):
    (path := tmp_path / "x.safetensors").write_text("nothing")
    with pytest.raises(FeedsiftError, match="not a checkpoint"):
        Checkpoint.open(path)
