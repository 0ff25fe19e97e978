"""Tiny random encoders, and a task that can be solved only with both title and image."""

import random

import numpy as np
from PIL import Image

ANIMALS = ["cat", "dog", "bird"]
COLOURS = [(220, 40, 30), (30, 60, 220)]
FILLER = ["a", "the", "my", "this", "old", "small", "in", "garden", "on", "street", "today", "is"]
EVERYDAY = ["question", "help", "advice"]
# Its embedding is NaN, so a title with this word makes inference fail.
POISON = "poison"


def label_of(animal, colour):
    return 2 * animal + colour


def title_for(word, chance):
    words = chance.choices(FILLER, k=chance.randint(1, 9))
    words.insert(chance.randint(0, len(words)), word)
    return " ".join(words)


def picture(colour, seed=0, size=(96, 72)):
    noise = np.random.default_rng(seed).normal(0, 15, (size[1], size[0], 3))
    return Image.fromarray((noise + COLOURS[colour]).clip(0, 255).astype(np.uint8))


def write_dataset(folder, rows=(240, 120, 60)):
    chance = random.Random(0)
    (folder / "images").mkdir(parents=True)
    for name, count in zip(("train", "validate", "test_public"), rows, strict=True):
        lines = ["id\tclean_title\t2_way_label\t3_way_label\t6_way_label"]
        for number in range(count):
            animal, colour = number % 3, number // 3 % 2
            label, post_id = label_of(animal, colour), f"{name}{number}"
            picture(colour, chance.getrandbits(32)).save(folder / "images" / f"{post_id}.jpg")
            title = title_for(ANIMALS[animal], chance)
            lines.append(f"{post_id}\t{title}\t{int(label == 0)}\t{animal}\t{label}")
        (folder / f"multimodal_{name}.tsv").write_text("\n".join(lines) + "\n")
    (folder / "ordinary").mkdir()
    for name in ("train", "validate", "test"):
        lines = [f"{name}-{n}\t{title_for(chance.choice(EVERYDAY), chance)}" for n in range(120)]
        (folder / "ordinary" / f"{name}.tsv").write_text("\n".join(["id\ttitle", *lines]) + "\n")


def write_encoders(folder):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *ANIMALS, *FILLER, *EVERYDAY, POISON]
    hf.BertTokenizer(vocab={w: i for i, w in enumerate(words)}).save_pretrained(folder / "bert")
    size = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    bert = hf.BertModel(
        hf.BertConfig(vocab_size=len(words), num_hidden_layers=2, initializer_range=0.1, **size)
    )
    bert.embeddings.position_embeddings.weight.data *= 0.1
    bert.embeddings.word_embeddings.weight.data[-1] = torch.nan
    bert.save_pretrained(folder / "bert")

    resnet = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, layer_type="basic"
    )
    hf.ResNetModel(resnet).save_pretrained(folder / "resnet")
    vision = {"num_hidden_layers": 1, "image_size": 32, "patch_size": 8, **size}
    text = {"num_hidden_layers": 1, "vocab_size": len(words), **size}
    hf.SiglipModel(hf.SiglipConfig(vision_config=vision, text_config=text)).save_pretrained(
        folder / "siglip"
    )
    hf.BertTokenizer.from_pretrained(folder / "bert").save_pretrained(folder / "siglip")
    for name in ("resnet", "siglip"):
        hf.ViTImageProcessor().save_pretrained(folder / name)

    resnet.out_features = ["stage4"]
    detr = hf.DetrConfig(
        backbone_config=resnet,
        d_model=32,
        num_queries=6,
        init_std=0.3,
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 32 for side in ("encoder", "decoder")},
    )
    hf.DetrForObjectDetection(detr).save_pretrained(folder / "detr")


def options(folder, model, **changes):
    """The options of `feedsift train` that make `model` tiny."""
    values = {
        "model": model,
        "title_encoder": folder / "bert",
        "image_encoder": folder / "resnet",
        "detector": folder / "detr",
        "regions": 4,
        "width": 32,
        "depth": 1,
        "epochs": 8,
        "batch_size": 16,
        "learning_rate": 3e-3,
        **changes,
    }
    flags = []
    for name, value in values.items():
        flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return flags
