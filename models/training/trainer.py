"""The optimisation loop: AdamW, linear warm-up and decay, mixed precision, resume."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import get_linear_schedule_with_warmup

from feedsift.common.files import replacing
from feedsift.common.terminal import progress_bars, say
from feedsift.models.data import filler
from feedsift.models.data.corpus import NO_IMAGE, Batch, Corpus, Rows
from feedsift.models.networks import Network
from feedsift.models.spec import Schedule

SAVE_EVERY_SECONDS = 180
_SORTED_BATCHES = 64


class Trainer:
    """Trains so that the logits fit `mix`, the share of each class that the model will meet."""

    def __init__(
        self, corpus: Corpus, schedule: Schedule, mix: Tensor, accelerator: Accelerator
    ) -> None:
        self.corpus = corpus
        self.schedule = schedule
        self.mix = mix
        self.accelerator = accelerator

    def fit(self, network: Network, rows: Rows, to_pad: Rows, state_file: Path | None) -> None:
        """Each epoch shows `rows` and some ordinary posts, and `to_pad` again with filler.

        With a `state_file`, progress is saved there, and training goes on from what it holds.
        """
        schedule, accelerator = self.schedule, self.accelerator
        steps = list(self._steps(rows, to_pad))
        shifts = self._prior_shifts([batch for step in steps for batch in step])
        trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trained.values() if p.ndim > 1]},
            {"params": [p for p in trained.values() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(
            groups,
            lr=schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        rates = get_linear_schedule_with_warmup(
            optimizer, int(schedule.warm_up * len(steps)), len(steps)
        )
        done = 0
        if state_file and state_file.exists():
            state = torch.load(state_file, map_location=accelerator.device)
            network.load_state_dict(state["weights"], strict=False)
            optimizer.load_state_dict(state["optimizer"])
            rates.load_state_dict(state["rates"])
            done = state["steps"]
            say(f"Resuming at step {done:,} of {len(steps):,}")
        model, optimizer = accelerator.prepare(network.train(), optimizer)
        saved_at, losses = time.monotonic(), []
        with progress_bars(disable=not accelerator.is_main_process) as bars:
            bar = bars.add_task("Training", total=len(steps), completed=done)
            for step in steps[done:]:
                # Seeding each step makes a resumed run repeat an unbroken one.
                torch.manual_seed(hash((schedule.seed, done, accelerator.process_index)))
                for batch in step[accelerator.process_index :: accelerator.num_processes]:
                    logits = model(*self.corpus.tensors(batch, accelerator.device))
                    labels = torch.from_numpy(self.corpus.labels[batch.rows]).to(logits.device)
                    shift = shifts[int(batch.images is not None)].to(logits.device)
                    loss = cross_entropy(logits.float() + shift, labels, reduction="sum")
                    accelerator.backward(loss / (schedule.batch_size * schedule.accumulate))
                    losses.append(loss.detach() / len(labels))
                accelerator.clip_grad_norm_(trained.values(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                rates.step()
                done += 1
                bars.advance(bar)
                due = done == len(steps) or time.monotonic() - saved_at > SAVE_EVERY_SECONDS
                if due and state_file and accelerator.is_main_process:
                    say(f"Step {done:,} of {len(steps):,}: loss {torch.stack(losses).mean():.3f}")
                    state = {
                        "weights": trained,
                        "optimizer": optimizer.state_dict(),
                        "rates": rates.state_dict(),
                        "steps": done,
                    }
                    with replacing(state_file) as partial:
                        torch.save(state, partial)
                    saved_at, losses = time.monotonic(), []
        accelerator.unwrap_model(model, keep_fp32_wrapper=False).eval()
        accelerator.free_memory()

    @torch.no_grad()
    def predict(self, network: Network, rows: Rows, images: Rows | None = None) -> Tensor:
        logits = torch.zeros(len(rows), network.spec.outputs)
        network.eval()
        for at in self.corpus.batches_by_length(rows, self.schedule.batch_size):
            batch = Batch(rows[at], None if images is None else images[at])
            title, image = self.corpus.tensors(batch, self.accelerator.device)
            ids = self.corpus.ids(batch.rows).to(title.device)
            with self.accelerator.autocast():
                context = network.title_context(network.encode_title(title), ids)
                output = network.predict(context, image)
            logits[at] = output.float().cpu()
        return logits

    def _steps(self, rows: Rows, to_pad: Rows) -> Iterator[list[Batch]]:
        """The batches of each optimiser step. They follow from the seed alone."""
        schedule, corpus = self.schedule, self.corpus
        random = np.random.default_rng(schedule.seed)
        ordinary = corpus.parts["ordinary"]
        per_epoch = min(len(ordinary), int(schedule.ordinary_ratio * len(rows)))
        # Each epoch takes the next slice, so that the model sees as many titles as it can.
        ordinary = np.roll(random.permutation(ordinary), -schedule.ordinary_seen)
        ordinary = np.resize(ordinary, (schedule.epochs, per_epoch))
        per_step = schedule.accumulate * self.accelerator.num_processes
        for epoch in range(schedule.epochs):
            with_images = np.tile(corpus.with_image(rows), schedule.image_repeats)
            dropped = random.random(len(with_images)) < schedule.image_dropout
            bare = [rows[corpus.images[rows] == NO_IMAGE], with_images[dropped]]
            batches = list(self._title_batches(bare, ordinary[epoch], to_pad, random))
            for group in self._groups(with_images[~dropped], random):
                view = int(random.integers(len(corpus.image_views)))
                batches.append(Batch(group, corpus.images[group], view))
            order = random.permutation(len(batches))
            for step in np.resize(order, (-(-len(order) // per_step), per_step)):
                yield [batches[index] for index in step]

    def _title_batches(
        self, labelled: list[Rows], ordinary: Rows, to_pad: Rows, random: np.random.Generator
    ) -> Iterator[Batch]:
        if len(to_pad) and len(ordinary):
            padded, ordinary = np.split(ordinary, [round(filler.ORDINARY_SHARE * len(ordinary))])
            for group in self._groups(np.concatenate([to_pad, padded]), random):
                yield Batch(group, filler_seed=int(random.integers(2**31)))
        yield from map(Batch, self._groups(np.concatenate([*labelled, ordinary]), random))

    def _groups(self, rows: Rows, random: np.random.Generator) -> Iterator[Rows]:
        rows, size = random.permutation(rows), self.schedule.batch_size
        for start in range(0, len(rows), size * _SORTED_BATCHES):
            chunk = rows[start : start + size * _SORTED_BATCHES]
            yield from (chunk[at] for at in self.corpus.batches_by_length(chunk, size))

    def _prior_shifts(self, batches: list[Batch]) -> Tensor:
        """What to add to the logits of posts without, and with, an image.

        The two kinds come in different class mixes. Without this, having an image would itself
        be evidence for a class.
        """
        counts = torch.full((2, len(self.mix)), 1e-3)
        for batch in batches:
            labels = torch.from_numpy(self.corpus.labels[batch.rows])
            counts[int(batch.images is not None)] += labels.bincount(minlength=len(self.mix))
        return (counts / counts.sum(1, keepdim=True) / self.mix).log()
