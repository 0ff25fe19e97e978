"""Every architecture, tiny: learns from title and image, and answers through Triton as in torch."""

import asyncio
import shutil

import numpy as np
import pytest

from feedsift.images.sources import FolderImages
from feedsift.inference.repository import Repository
from feedsift.inference.triton import TritonEngine
from feedsift.inference.triton_configs import Target
from feedsift.judging.judge import Judge
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.data.dataset import read_examples
from feedsift.models.evaluation.torch_engine import TorchEngine
from feedsift.records.verdict import Revision
from feedsift.settings import Settings
from tests.support import servers
from tests.support.gpu import assert_the_gpu_programs_agree
from tests.support.onnx_backend import open_session, read_config, refusals
from tests.support.tools import SLOW, slow

VARIANTS = {
    "baseline": ("baseline", {}),
    "add": ("baseline", {"combine": "add", "unfrozen_layers": 0}),
    "max": ("baseline", {"combine": "max", "unfrozen_layers": 1}),
    "mean": ("baseline", {"combine": "mean"}),
    "mbert": ("mbert", {}),
    "vilbert": ("vilbert", {}),
    "murel": ("murel", {}),
    "murel-pairs": ("murel", {"pairwise": True, "depth": 2}),
    "film": ("film", {}),
    "mac": ("mac", {"depth": 2}),
    "text": ("text", {}),
}
SLOW_VARIANTS = ("add", "max", "mean", "murel-pairs")
COMPACT = ("default", "mbert", "vilbert")
# One of each kind of fusion, since this export is slow.
ALSO_FOR_A_GPU = (
    "vilbert",
    "compact-default",
    *(("mbert", "murel", "film", "mac") if SLOW else ()),
)
NAMES = [*VARIANTS, *(f"compact-{model}" for model in COMPACT), "ensemble"]


@pytest.fixture(scope="module")
def checkpoints(workshop):
    paths = {
        name: workshop.train(name, model, **more)
        for name, (model, more) in VARIANTS.items()
        if SLOW or name not in SLOW_VARIANTS
    }
    title = workshop.train("title", "title", adapter_rank=4)
    for model in COMPACT:
        options = {
            "compact": True,
            "title_model": title,
            "image_encoder": workshop.encoders / "siglip",
        }
        paths[f"compact-{model}"] = workshop.train(f"compact-{model}", model, **options)
    members = [flag for name in ("vilbert", "film", "text") for flag in ("--member", paths[name])]
    return paths | {"ensemble": workshop.train("ensemble", "ensemble", *members)}


@pytest.fixture(scope="module")
def server(workshop, checkpoints, tmp_path_factory):
    """Each test exports into this running Triton, which loads the model by itself."""
    folder = tmp_path_factory.mktemp("architectures")
    (repository := folder / "model_repo").mkdir()
    with servers.start_triton(repository, folder) as triton:
        yield triton, repository


def scores(engine, posts, images, settings):
    """With the risk in the last column."""

    async def judge_all():
        opened = engine()
        judge = Judge(opened, FolderImages(images, 10**7), settings, wait_for_engine=True)
        verdicts = await asyncio.gather(*(judge.judge(post, Revision(0, 0)) for post in posts))
        await opened.close()
        return np.array([[*verdict.scores.values(), verdict.risk] for verdict in verdicts])

    return asyncio.run(asyncio.wait_for(judge_all(), 120))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=slow if name in SLOW_VARIANTS else ()) for name in NAMES]
)
def test_it_learns_and_triton_answers_as_torch_does(
    name, workshop, checkpoints, server, monkeypatch, tmp_path
):
    triton, repository = server
    monkeypatch.setenv("FEEDSIFT_DEVICE", "cuda" if name in ALSO_FOR_A_GPU else "cpu")
    workshop.export(checkpoints[name], name, repository)
    if name in ALSO_FOR_A_GPU:
        assert_the_gpu_programs_agree(Repository(repository), name)
    examples = list(read_examples(workshop.data / "multimodal_test_public.tsv", 6))
    posts, labels = [e.post for e in examples], np.array([e.label for e in examples])
    settings = Settings(triton=triton.url, model=name)

    for images in (workshop.data / "images", None):
        served = scores(lambda: TritonEngine(settings), posts, images, settings)
        expected = scores(
            lambda: TorchEngine(Checkpoint.open(checkpoints[name]), "f32"), posts, images, settings
        )
        assert np.abs(served - expected).max() < 2e-3
        accuracy = (served[:, :-1].argmax(1) == labels).mean()
        # A title tells the animal, which leaves two classes. Only the image tells those apart.
        assert accuracy >= 0.95 if images and name != "text" else accuracy <= 0.7
    for model in repository.glob(f"{name}_*"):
        shutil.move(model, tmp_path)
    Repository(tmp_path).configure(name, Target("onnxruntime"))
    for model in set(tmp_path.glob(f"{name}_*")) - {tmp_path / f"{name}_card"}:
        config, version = read_config(model), max(model.glob("[0-9]*"))
        assert refusals(config, open_session(config, version)) == set()
