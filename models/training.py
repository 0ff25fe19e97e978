"""`feedsift train`: from a Fakeddit folder to a calibrated checkpoint."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from feedsift.calibration import Calibration, fake_columns
from feedsift.errors import FeedsiftError
from feedsift.inference.repository import digest_of
from feedsift.labels import CLASSES
from feedsift.terminal import say

from . import captions, dataset
from .averaging import averaged, take_head
from .calibrate import HeldOut, calibrate_images, calibrate_titles, class_weights
from .captions import Lessons, learn_from_text_encoder
from .checkpoint import Checkpoint, Header, round_for_saving, save_checkpoint
from .corpus import Corpus, Rows
from .dataset import FOLDS, Example
from .features import FeatureCache
from .networks import Network, Single, build_network
from .probe_fitting import fit_probe
from .spec import Schedule, Spec
from .trainer import Trainer, make_accelerator
from .vilbert_weights import load_vilbert_weights

_ENOUGH_VALIDATION_IMAGES = 100
_MAX_CALIBRATION_ROWS = 20_000


@dataclass(frozen=True)
class Job:
    spec: Spec
    schedule: Schedule
    folder: Path
    out: Path
    cache: Path
    ordinary: Path | None = None
    extra_files: tuple[Path, ...] = ()
    # Posts with images in this fold are not used at all, so that they can measure the result.
    fold: int | None = None
    resume: bool = False
    start_from: Checkpoint | None = None
    average_with: Checkpoint | None = None
    title_model: Checkpoint | None = None
    members: tuple[Checkpoint, ...] = ()
    vilbert_weights: Path | None = None


class Training:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.accelerator = make_accelerator()
        torch.manual_seed(job.schedule.seed)
        self.network = _starting_network(job).to(self.accelerator.device)
        self.corpus = corpus = Corpus(dict(self._parts()), self.network.tokenizer)
        self._title_weights = digest_of(job.title_model.path) if job.title_model else ""
        self.features = FeatureCache(job.cache, corpus, self.accelerator)
        self.features.attach(self.network, job.schedule.image_views, self._title_weights)
        validation = corpus.parts["validation"]
        self.validation, spare = np.split(validation, [job.schedule.validation_rows or 10**9])
        self.validation = self.validation[:_MAX_CALIBRATION_ROWS]
        rows = np.concatenate([corpus.parts["training"], spare])
        self.rows = np.setdiff1d(rows, self._pictured_in(rows, job.fold), assume_unique=True)
        self.mix = self._natural_mix()
        if not len(self.rows):
            raise FeedsiftError(f"{job.folder} has no posts to train on")
        if self.network.image_size and not len(corpus.with_image(self.rows)):
            raise FeedsiftError(
                f"no post has an image in {dataset.image_folder(job.folder)}. "
                "`feedsift dataset` downloads them."
            )
        outputs_mix = np.append(self.mix, job.schedule.ordinary_ratio)[: job.spec.outputs]
        self.trainer = Trainer(
            corpus,
            job.schedule,
            torch.tensor(outputs_mix / outputs_mix.sum()).float(),
            self.accelerator,
        )

    def run(self) -> None:
        job, corpus = self.job, self.corpus
        job.out.parent.mkdir(parents=True, exist_ok=True)
        state_file = self._state_file()
        rows, pictured = self.rows, corpus.with_image(self.validation)
        held: list[tuple[HeldOut, torch.Tensor]] = []
        if self.network.image_size and len(pictured) < _ENOUGH_VALIDATION_IMAGES:
            if job.spec.compact:
                held = list(self._cross_validate())
            else:
                pictured = self._pictured_in(rows, ((job.fold or 0) + 1) % FOLDS)
                rows = np.setdiff1d(rows, pictured, assume_unique=True)
        counts = {"posts": len(rows), "images": len(corpus.with_image(rows))}
        per_epoch = min(len(corpus.parts["ordinary"]), int(job.schedule.ordinary_ratio * len(rows)))
        counts["ordinary"] = job.schedule.ordinary_seen + job.schedule.epochs * per_epoch
        if not job.members:
            say(f"Training on {counts['posts']:,} posts, {counts['images']:,} with images")
            self._fit(rows, state_file)
        if self.accelerator.is_main_process:
            if job.average_with:
                self.network = averaged(self.network, job.average_with).to(self.accelerator.device)
            self._count_phrases(rows)
            self.features.measure_ranges(self.network, rows)
            round_for_saving(self.network)
            if self.network.image_size and not held:
                held = [self._with_images(pictured, corpus.parts["ordinary validation"])]
            header = Header(
                spec=self.network.spec,
                calibration=self._calibrate(held),
                schedule=job.schedule,
                trained_on=counts,
                held_out_fold=job.fold,
            )
            save_checkpoint(job.out, self.network, header, job.title_model)
            state_file.unlink(missing_ok=True)
            say(f"Saved {job.out}")
        self.accelerator.end_training()

    def _parts(self) -> Iterator[tuple[str, Iterable[Example]]]:
        job, spec = self.job, self.job.spec
        images = dataset.image_folder(job.folder) if self.network.image_size else None
        files = dataset.training_files(job.folder, titles_only=spec.architecture == "title")

        def read(path: Path, limit: int | None = job.schedule.max_rows) -> Iterable[Example]:
            examples = islice(dataset.read_examples(path, spec.ways, images), limit)
            return (e for e in examples if e.image) if spec.compact else examples

        def read_ordinary(name: str, wanted: bool) -> Iterable[Example]:
            if job.ordinary is None or not wanted:
                return ()
            examples = dataset.read_examples(job.ordinary / name, spec.ways, ordinary=True)
            return islice(examples, job.schedule.max_rows)

        yield "training", chain.from_iterable(map(read, [*files, *job.extra_files]))
        yield "validation", read(job.folder / dataset.VALIDATION_FILE)
        trains_titles = spec.ordinary and not spec.compact and not job.members
        yield "ordinary", read_ordinary("train.tsv", trains_titles)
        yield "ordinary validation", read_ordinary("validate.tsv", True)

    def _natural_mix(self) -> np.ndarray:
        ways = self.job.spec.ways
        path = self.job.folder / dataset.VALIDATION_FILE
        counts = np.bincount([e.label for e in dataset.read_examples(path, ways)], minlength=ways)
        true = counts[CLASSES[ways].index("true")]
        if not 0 < true < counts.sum():
            raise FeedsiftError(f"{path} needs both true and fake posts")
        return (counts + 1) / (counts + 1).sum()

    def _pictured_in(self, rows: Rows, fold: int | None) -> Rows:
        pictured = self.corpus.with_image(rows)
        return pictured[self.corpus.folds[pictured] == fold]

    def _state_file(self) -> Path:
        """Its name ties it to the data and the settings, so no other run resumes from it."""
        job = self.job
        run = repr((job.spec, job.schedule, job.fold, self.accelerator.num_processes)).encode()
        digest = hashlib.sha256(run + self.corpus.tokens.tobytes()).hexdigest()[:8]
        path = job.out.with_name(f"{job.out.stem}.{digest}.resume")
        if not job.resume and self.accelerator.is_main_process:
            path.unlink(missing_ok=True)
        elif job.resume and not path.exists():
            say("No run with this data and these settings was interrupted. Starting anew.")
        self.accelerator.wait_for_everyone()
        return path

    def _fit(self, rows: Rows, state_file: Path | None) -> None:
        network = self.network
        if self.job.spec.compact and isinstance(network, Single):
            torch.manual_seed(self.job.schedule.seed)
            network.fusion = network.new_fusion().to(self.accelerator.device)
            if self.job.spec.architecture == "default":
                fit_probe(network, self.corpus, rows, self.mix, self._lessons)
                return
        self.trainer.fit(network, rows, self.corpus.parts["ordinary"], state_file)

    def _count_phrases(self, rows: Rows) -> None:
        corpus, ordinary = self.corpus, self.corpus.parts["ordinary"]
        # A model that builds on another has that one's counts.
        if self.network.phrases and not (self.job.start_from or self.job.title_model):
            fakes = rows[np.isin(corpus.labels[rows], fake_columns(self.job.spec.ways))]
            self.network.phrases.fit(corpus.id_batches(fakes), corpus.id_batches(ordinary))

    @cached_property
    def _lessons(self) -> Lessons | None:
        assert isinstance(self.network, Single)
        examples = dataset.read_examples(
            self.job.folder / dataset.TRAINING_FILE, self.job.spec.ways
        )
        titles = [example.post.title for example in islice(examples, captions.TITLES)]
        with self.accelerator.main_process_first(), self.accelerator.autocast():
            return learn_from_text_encoder(
                self.network, titles, self.job.cache, self._title_weights
            )

    def _cross_validate(self) -> Iterator[tuple[HeldOut, torch.Tensor]]:
        """With few images, none can be spared for calibration, so each is held out in turn."""
        folds = np.unique(self.corpus.folds[self.rows])
        ordinary = np.array_split(self.corpus.parts["ordinary validation"], len(folds))
        for number, (fold, titles) in enumerate(zip(folds, ordinary, strict=True), 1):
            say(f"Cross-validating, fold {number} of {len(folds)}")
            held = self._pictured_in(self.rows, fold)
            self._fit(np.setdiff1d(self.rows, held), None)
            yield self._with_images(held, titles)

    def _with_images(self, rows: Rows, ordinary: Rows) -> tuple[HeldOut, torch.Tensor]:
        """Logits with and without images. Ordinary titles borrow those of true posts."""
        corpus, true = self.corpus, CLASSES[self.job.spec.ways].index("true")
        photos = corpus.images[rows[corpus.labels[rows] == true]]
        if not len(photos):
            raise FeedsiftError("there are too few posts with images to hold some out")
        images = np.concatenate([corpus.images[rows], np.resize(photos, len(ordinary))])
        rows = np.concatenate([rows, ordinary])
        held = HeldOut(self.trainer.predict(self.network, rows, images), corpus.labels[rows])
        return held, self.trainer.predict(self.network, rows)

    def _calibrate(self, with_images: list[tuple[HeldOut, torch.Tensor]]) -> Calibration:
        if self.job.title_model:
            calibration = self.job.title_model.header.calibration
        else:
            rows = np.concatenate([self.validation, self.corpus.parts["ordinary validation"]])
            held = HeldOut(self.trainer.predict(self.network, rows), self.corpus.labels[rows])
            calibration = calibrate_titles(held, self.mix)
            self._report("titles", calibration.title.scores(held.logits.numpy()), held)
        if with_images:
            held = HeldOut(
                torch.cat([part.logits for part, _ in with_images]),
                np.concatenate([part.labels for part, _ in with_images]),
            )
            title_logits = torch.cat([logits for _, logits in with_images])
            may_skip = self.job.spec.architecture == "default"
            calibration = calibrate_images(
                calibration, held, title_logits, self.mix, may_skip=may_skip
            )
            self._report("posts with images", calibration.image.scores(held.logits.numpy()), held)
        return calibration

    def _report(self, what: str, scores: np.ndarray, held: HeldOut) -> None:
        accuracy = class_weights(held.labels, self.mix) @ (scores.argmax(1) == held.labels)
        count = (held.labels < len(self.mix)).sum()
        say(
            f"Accuracy on {count:,} held-out {what}, weighted to the validation mix: {accuracy:.1%}"
        )


def _starting_network(job: Job) -> Network:
    network = build_network(job.spec)
    if base := job.start_from or job.title_model:
        network.load_state_dict(base.weights(), strict=False)
    if job.average_with:
        take_head(network, job.average_with)
    for index, member in enumerate(job.members):
        network.get_submodule(f"members.{index}").load_state_dict(member.weights(), strict=False)
    if job.vilbert_weights:
        assert isinstance(network, Single)
        load_vilbert_weights(network, job.vilbert_weights)
    return network
