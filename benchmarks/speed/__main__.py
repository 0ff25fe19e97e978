import os
import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from feedsift.inference.repository import Repository
from feedsift.inference.triton_configs import Target
from feedsift.models.checkpoint import Checkpoint
from feedsift.models.export.exporter import export
from feedsift.settings import Settings
from feedsift.stack.processes import interruptible
from feedsift.stack.shipped_models import prepare_model

from . import batches, fleet, free_model, interfaces, models, pipeline
from .eager import full_size, shipped_default
from .results import Results
from .rig import Rig, serving
from .traffic import Traffic

Part = Literal["all", "pipeline", "scaling", "models", "commands", "tuning", "gpu", "fleet"]
OUT = Path("build/bench")


class Bench:
    def __init__(self, traffic: Traffic, folder: Path, seeds: list[int], results: Results) -> None:
        self.traffic, self.folder, self.seeds, self.results = traffic, folder, seeds, results
        self.own = Settings()
        self.repository = Repository(folder / "model_repo")

    def settings(self, model: str, device: str = "cpu") -> Settings:
        root = self.own.repository if model == "default" else self.repository.root
        prepare_model(Repository(root), model)
        # Posts are drawn from few pictures, so the cache of their features would flatter a model.
        return Settings(model=model, model_repo=root, device=device, feature_cache_mb=0)

    def pipeline(self, part: Part, sizes: pipeline.Sizes) -> None:
        default = prepare_model(Repository(self.own.repository), "default")
        free_model.add_free_model(self.repository, default)
        peers = self.own.cache_dir / "peers"
        with Rig(self.settings(free_model.NAME), self.traffic, self.folder) as rig:
            for seed in self.seeds if part in ("all", "pipeline") else ():
                self.results.add(pipeline.against_peers(rig, peers, seed, sizes))
            if part in ("all", "scaling"):
                self.results.add(pipeline.scaling(rig, self.seeds[0]))
            if part == "tuning":
                self.results.add(pipeline.tuning(rig, peers, self.seeds[0], sizes))

    def exported(
        self, architecture: str, trained: Path | None, device: str = "cpu"
    ) -> tuple[str, Checkpoint]:
        name, titles = f"bench-{architecture}", [e.post.title for e in self.traffic.examples]
        if architecture == "default":
            checkpoint = shipped_default(self.folder, titles)
        else:
            checkpoint = full_size(architecture, trained, self.folder, titles)
        export(checkpoint, name, self.repository, Target(gpu=device == "cuda"))
        return name, checkpoint

    def models(self, trained: Path | None, posts: int) -> None:
        for architecture, count in (("mbert", posts // 30), ("vilbert", posts // 150)):
            name, checkpoint = self.exported(architecture, trained)
            with Rig(self.settings(name), self.traffic, self.folder) as rig:
                for seed in self.seeds:
                    self.results.add(
                        models.against_eager(rig, architecture, checkpoint, seed, count)
                    )
        with Rig(self.settings("default"), self.traffic, self.folder) as rig:
            for seed in self.seeds:
                self.results.add(models.default_model(rig, seed, posts // 15))
        for seed in self.seeds:
            cached = Settings(model="default", model_repo=self.own.repository, device="cpu")
            with Rig(cached, self.traffic, self.folder) as rig:
                self.results.add(models.viral_pictures(rig, seed))

    def batches(self, trained: Path | None, device: str, sizes: list[int]) -> None:
        for architecture in ("default", "mbert", "vilbert"):
            name, checkpoint = self.exported(architecture, trained, device)
            settings = self.settings(name, device)
            with serving(settings, self.folder) as (_, address):
                settings = settings.model_copy(update={"triton": address})
                self.results.add(batches.by_batch_size(settings, checkpoint, self.traffic, sizes))

    def fleet(self, device: str, posts: int) -> None:
        name, _ = self.exported("default", None, device)
        settings = self.settings(name, device).model_copy(update={"partitions": fleet.PARTITIONS})
        with Rig(settings, self.traffic, self.folder) as rig:
            for seed in self.seeds:
                self.results.add(fleet.by_size(rig, device, seed, posts))


def main(
    part: Part = "all",
    fakeddit: Annotated[Path | None, typer.Option(help="With `with_images.tsv`.")] = None,
    checkpoints: Annotated[Path | None, typer.Option(help="Full-size mbert and vilbert.")] = None,
    rounds: int = 2,
    posts: Annotated[int, typer.Option(min=400, help="In a run, but for --backlog.")] = 6000,
    backlog: Annotated[int, typer.Option(min=400, help="Posts with slow hosts.")] = 30_000,
    consumers: Annotated[
        list[int] | None, typer.Option(min=1, help="Of a peer, on that backlog. Default: 2 and 4.")
    ] = None,
    latency_seconds: Annotated[float, typer.Option(min=2, help="At half load.")] = 10,
    seed: Annotated[int | None, typer.Option(min=1, help="Default: a new one.")] = None,
    device: Annotated[Literal["cuda", "cpu"], typer.Option(help="For gpu and fleet.")] = "cuda",
    largest_batch: Annotated[int, typer.Option(min=1, help="For the gpu part.")] = 256,
) -> None:
    """`all` leaves out `tuning`, `gpu` and `fleet`."""
    # The user's settings must not lead a benchmark to the user's servers.
    for name in [name for name in os.environ if name.startswith("FEEDSIFT_")]:
        if name != "FEEDSIFT_CACHE_DIR":
            del os.environ[name]
    os.environ["FEEDSIFT_CONFIG"] = str(Path(__file__).with_name("defaults.toml"))
    seed = seed or random.randrange(1, 10**6)
    print(f"Seed {seed}")
    if fakeddit is None:
        print("With no FAKEDDIT folder, the posts are the few drawn samples.")
    OUT.mkdir(parents=True, exist_ok=True)
    results = Results(OUT / "results.json")
    with interruptible(), TemporaryDirectory(prefix="feedsift-bench-") as folder:
        bench = Bench(Traffic.read(fakeddit), Path(folder), [*range(seed, seed + rounds)], results)
        if part in ("all", "pipeline", "scaling", "tuning"):
            bench.pipeline(
                part, pipeline.Sizes(backlog, consumers or [2, 4], posts, latency_seconds)
            )
        if part in ("all", "models"):
            bench.models(checkpoints, posts)
        for each in bench.seeds if part in ("all", "commands") else ():
            results.add(interfaces.commands(bench.traffic, bench.folder, each))
        if part == "gpu":
            sizes = [size for size in (1, 4, 16, 64, 256) if size <= largest_batch]
            bench.batches(checkpoints, device, sizes)
        if part == "fleet":
            bench.fleet(device, posts)
    results.show()
    results.plot(OUT / "speed.png")


if __name__ == "__main__":
    typer.run(main)
