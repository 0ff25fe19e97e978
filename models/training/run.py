"""`feedsift train`: from a Fakeddit folder to a calibrated checkpoint."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from feedsift.common.terminal import say
from feedsift.errors import FeedsiftError
from feedsift.inference.calibration import Calibration, fake_columns
from feedsift.inference.shipped import digest_of
from feedsift.models.accelerator import make_accelerator
from feedsift.models.checkpoint import Header, round_for_saving, save_checkpoint
from feedsift.models.data import dataset, filler
from feedsift.models.data.corpus import Rows, sample
from feedsift.models.data.dataset import FOLDS
from feedsift.models.data.features import FeatureCache
from feedsift.models.networks import FusionNetwork, Network, build_network

from .averaging import averaged, blend_with_start, take_head
from .distillation import DISTILLED_TITLES, Distilled, distil_text_encoder
from .held_out import Calibrator, ImagePredictions
from .image_distillation import distil_image_encoder
from .job import Job
from .probe_fitting import fit_probe
from .ranges import measure_image_ranges, measure_title_ranges
from .splits import natural_mix, read_corpus, split_rows
from .trainer import Trainer
from .vilbert_weights import load_vilbert_weights

_ENOUGH_VALIDATION_IMAGES = 100


class Training:
    """One run of a job. `run` trains, calibrates and saves the checkpoint."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.accelerator = make_accelerator()
        torch.manual_seed(job.schedule.seed)
        self.network = _starting_network(job).to(self.accelerator.device)
        self.corpus = corpus = read_corpus(job, self.network)
        self._title_weights = digest_of(job.title_model.path) if job.title_model else ""
        if job.schedule.distil_steps:
            self._distil_image_encoder()
        features = FeatureCache(job.cache, corpus, self.accelerator)
        features.attach(self.network, job.schedule, self._title_weights)
        self.mix = natural_mix(job)
        self.rows, self.validation = split_rows(job, corpus)
        if self.network.image_size and not len(corpus.with_image(self.rows)):
            raise FeedsiftError(
                f"no post has an image in {dataset.image_folder(job.folder)}. "
                "`feedsift dataset` downloads them."
            )
        outputs_mix = np.append(self.mix, job.schedule.ordinary_ratio)[: job.spec.outputs]
        prior = torch.tensor(outputs_mix / outputs_mix.sum()).float()
        self.trainer = Trainer(corpus, job.schedule, prior, self.accelerator)
        self.calibrator = Calibrator(self.trainer, self.mix)

    def run(self) -> None:
        job, corpus = self.job, self.corpus
        job.out.parent.mkdir(parents=True, exist_ok=True)
        state_file = self._state_file()
        rows, held_out = self.rows, corpus.with_image(self.validation)
        folds: list[ImagePredictions] = []
        if self.network.image_size and len(held_out) < _ENOUGH_VALIDATION_IMAGES:
            if job.spec.compact:
                folds = list(self._cross_validate())
            else:
                held_out = corpus.with_image_in_fold(rows, ((job.fold or 0) + 1) % FOLDS)
                rows = np.setdiff1d(rows, held_out, assume_unique=True)
        counts = {"posts": len(rows), "images": len(corpus.with_image(rows))}
        per_epoch = min(len(corpus.parts["ordinary"]), int(job.schedule.ordinary_ratio * len(rows)))
        counts["ordinary"] = job.schedule.ordinary_seen + job.schedule.epochs * per_epoch
        if not job.members:
            say(f"Training on {counts['posts']:,} posts, {counts['images']:,} with images")
            self._fit(rows, state_file)
        if self.accelerator.is_main_process:
            if job.start_from and job.spec.architecture == "title":
                blend_with_start(self.network, job.start_from)
            if job.average_with:
                self.network = averaged(self.network, job.average_with).to(self.accelerator.device)
            self._count_phrases(rows)
            measure_image_ranges(self.network, corpus, rows, self.accelerator)
            if not job.title_model:
                measure_title_ranges(self.network, corpus, rows, self.accelerator)
            round_for_saving(self.network)
            header = Header(
                spec=self.network.spec,
                calibration=self._calibrate(held_out, folds),
                schedule=job.schedule,
                trained_on=counts,
                held_out_fold=job.fold,
            )
            save_checkpoint(job.out, self.network, header, job.title_model)
            state_file.unlink(missing_ok=True)
            say(f"Saved {job.out}")
        self.accelerator.end_training()

    def _state_file(self) -> Path:
        """Where progress is saved. Only a run with the same data and settings has this name."""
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
        if self.job.spec.compact and isinstance(network, FusionNetwork):
            torch.manual_seed(self.job.schedule.seed)
            network.fusion = network.new_fusion().to(self.accelerator.device)
            if network.probe:
                fit_probe(network, self.corpus, rows, self.mix, self._distilled)
            if network.probe is network.fusion:
                return
        self.trainer.fit(network, rows, self._worth_disguising(rows), state_file)

    def _worth_disguising(self, rows: Rows) -> Rows:
        """The fakes to show with filler. A model learns most from those that it already flags."""
        fakes = self._fakes(rows) if self.job.schedule.filler else rows[:0]
        if not self.job.start_from or not len(fakes):
            return sample(fakes, round(filler.FAKE_SHARE * len(fakes)))
        calibration = self.job.start_from.header.calibration
        risks = calibration.title.risk(self.trainer.predict(self.network, fakes).numpy())
        return fakes[risks >= calibration.flag]

    def _fakes(self, rows: Rows) -> Rows:
        return rows[np.isin(self.corpus.labels[rows], fake_columns(self.job.spec.ways))]

    def _distil_image_encoder(self) -> None:
        corpus, network = self.corpus, self.network
        assert isinstance(network, FusionNetwork)
        rows = corpus.with_image(np.arange(len(corpus.labels)))
        rows = np.setdiff1d(rows, corpus.with_image_in_fold(rows, self.job.fold))
        paths = [corpus.image_paths[image] for image in corpus.images[rows]]
        distil_image_encoder(network, paths, self.job.schedule, self.accelerator)
        round_for_saving(network)

    def _count_phrases(self, rows: Rows) -> None:
        corpus, ordinary = self.corpus, self.corpus.parts["ordinary"]
        # A model that builds on another has that one's counts.
        if self.network.phrases and not (self.job.start_from or self.job.title_model):
            fakes = self._fakes(rows)
            self.network.phrases.fit(corpus.id_batches(fakes), corpus.id_batches(ordinary))

    @cached_property
    def _distilled(self) -> Distilled | None:
        assert isinstance(self.network, FusionNetwork)
        examples = dataset.read_examples(
            self.job.folder / dataset.TRAINING_FILE, self.job.spec.ways
        )
        titles = [example.post.title for example in islice(examples, DISTILLED_TITLES)]
        with self.accelerator.main_process_first(), self.accelerator.autocast():
            return distil_text_encoder(self.network, titles, self.job.cache, self._title_weights)

    def _cross_validate(self) -> Iterator[ImagePredictions]:
        """With few images, none can be spared for calibration, so each fold is held out in turn."""
        folds = np.unique(self.corpus.folds[self.rows])
        ordinary = [self.corpus.ordinary_validation[n :: len(folds)] for n in range(len(folds))]
        for number, (fold, titles) in enumerate(zip(folds, ordinary, strict=True), 1):
            say(f"Cross-validating, fold {number} of {len(folds)}")
            held_out = self.corpus.with_image_in_fold(self.rows, fold)
            self._fit(np.setdiff1d(self.rows, held_out), None)
            yield self.calibrator.predict_with_images(self.network, held_out, titles)

    def _calibrate(self, held_out: Rows, folds: list[ImagePredictions]) -> Calibration:
        """Images are calibrated on the cross-validation's `folds`, or else on `held_out`."""
        job, network, calibrator = self.job, self.network, self.calibrator
        if job.title_model:
            calibration = job.title_model.header.calibration
        else:
            calibration = calibrator.for_titles(network, self.validation)
        if not network.image_size:
            return calibration
        ordinary = self.corpus.ordinary_validation
        folds = folds or [calibrator.predict_with_images(network, held_out, ordinary)]
        return calibrator.for_images(
            calibration, folds, may_skip=job.spec.architecture == "default"
        )


def _starting_network(job: Job) -> Network:
    network = build_network(job.spec)
    if base := job.start_from or job.title_model:
        network.load_state_dict(base.weights(), strict=False)
    if job.image_model:
        weights = job.image_model.own_weights()
        adapted = {name: weights[name] for name in weights if name.startswith("image_encoder.")}
        network.load_state_dict(adapted, strict=False)
    if job.average_with:
        take_head(network, job.average_with)
    for index, member in enumerate(job.members):
        network.get_submodule(f"members.{index}").load_state_dict(member.weights(), strict=False)
    if job.vilbert_weights:
        assert isinstance(network, FusionNetwork)
        load_vilbert_weights(network, job.vilbert_weights)
    return network
