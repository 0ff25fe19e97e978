"""Outputs of frozen encoders, computed once and kept on disk, so that memory stays flat."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from feedsift.common.terminal import progress_bars, warn
from feedsift.models.networks import FusionNetwork, Network
from feedsift.models.networks.detectors import BOXES
from feedsift.models.spec import Schedule

from .corpus import NO_IMAGE, Corpus
from .feature_file import FeatureFile
from .renditions import load_rendition

_TITLES_AT_ONCE = 2048


class FeatureCache:
    def __init__(self, folder: Path, corpus: Corpus, accelerator: Accelerator) -> None:
        self._folder = folder
        self._corpus = corpus
        self._accelerator = accelerator
        self._images_at_once = 8 if accelerator.device.type == "cpu" else 128

    @torch.no_grad()
    def attach(self, network: Network, schedule: Schedule, title_weights: str) -> None:
        """Gives the corpus its features. `title_weights` identifies a compact model's base."""
        with self._accelerator.main_process_first(), self._accelerator.autocast():
            network.eval()
            titles_vary = network.spec.train_embeddings or schedule.filler
            if isinstance(network, FusionNetwork) and not titles_vary:
                encoder = network.title_encoder
                # For a few layers, reading their output costs more than it saves.
                if 2 * encoder.frozen_layers >= max(len(encoder.layers), 1):
                    self._corpus.title_states = self._titles(network, title_weights)
            if network.image_size and self._corpus.image_paths:
                views = range(schedule.image_views)
                self._corpus.image_views = [self._images(network, view) for view in views]
                self._drop_unusable_images()

    def _titles(self, network: FusionNetwork, title_weights: str) -> FeatureFile:
        corpus, encoder = self._corpus, network.title_encoder
        key = (network.spec.title_encoder, encoder.frozen_layers, title_weights, corpus.tokens)
        file = FeatureFile(self._folder, key, (encoder.width,))
        with file.lock, progress_bars() as bars:
            done = int(np.searchsorted(corpus.starts + corpus.lengths, len(file), side="right"))
            file.keep(int(corpus.lengths[:done].sum()))
            bar = bars.add_task("Encoding titles", total=len(corpus.labels), completed=done)
            for start in range(done, len(corpus.labels), _TITLES_AT_ONCE):
                rows = np.arange(start, min(start + _TITLES_AT_ONCE, len(corpus.labels)))
                states = {}
                for at in corpus.batches_by_length(rows, 8 * self._images_at_once):
                    ids = corpus.ids(rows[at]).to(self._accelerator.device)
                    padded = encoder.lower(ids).half().cpu()
                    for row, tokens in zip(rows[at], padded, strict=True):
                        states[row] = tokens[: corpus.lengths[row]]
                    bars.advance(bar, len(at))
                file.append(torch.cat([states[row] for row in rows]))
        return file

    def _images(self, network: Network, view: int) -> FeatureFile:
        spec, size = network.spec, network.image_size or 0
        if not isinstance(network, FusionNetwork) or network.image_encoder is None:
            blank = torch.zeros(1, size, size, 3, device=self._accelerator.device)
            shape = tuple(network.encode_image(blank).shape[1:])
            return self._per_image(
                spec, shape, size, view, lambda pixels, _: network.encode_image(pixels)
            )
        encoder, detector, boxes = network.image_encoder, network.image_encoder.detector, None
        if detector:
            # A view changes size and compression, so the first one's boxes hold for all.
            boxes = self._per_image(spec.detector, (BOXES, 4), size, 0, lambda p, _: detector(p))

        def encode(pixels: Tensor, start: int) -> Tensor:
            known = None if boxes is None else boxes.read(start, len(pixels)).nan_to_num()
            return encoder(pixels, None if known is None else known.to(pixels.device))

        key: tuple[object, ...] = (spec.image_encoder, encoder.layout, detector and spec.detector)
        for name in sorted(encoder.adapted):
            key += (sha256(encoder.get_parameter(name).cpu().numpy().tobytes()).hexdigest(),)
        return self._per_image(key, encoder.shape, size, view, encode)

    def _per_image(
        self,
        key: object,
        shape: tuple[int, ...],
        size: int,
        view: int,
        encode: Callable[[Tensor, int], Tensor],
    ) -> FeatureFile:
        """A row for each image, all NaN for one that cannot be used."""
        paths = self._corpus.image_paths
        stamps = np.fromiter((Path(path).stat().st_mtime_ns for path in paths), np.int64)
        file = FeatureFile(self._folder, (key, size, view, stamps, *paths), shape)
        blank = np.zeros((size, size, 3), np.uint8)
        load = partial(load_rendition, size=size, view=view)
        with file.lock, progress_bars() as bars, ThreadPoolExecutor() as readers:
            file.keep(len(file))
            bar = bars.add_task("Encoding images", total=len(paths), completed=len(file))
            for start in range(len(file), len(paths), self._images_at_once):
                loaded = list(readers.map(load, paths[start : start + self._images_at_once]))
                pixels = np.stack([blank if image is None else image for image in loaded])
                rows = encode(torch.from_numpy(pixels).to(self._accelerator.device), start).clone()
                rows[[index for index, image in enumerate(loaded) if image is None]] = torch.nan
                file.append(rows)
                bars.advance(bar, len(loaded))
        return file

    def _drop_unusable_images(self) -> None:
        corpus = self._corpus
        first = corpus.image_views[0]
        unusable = [i for i in range(len(first)) if first.read(i, 1).flatten()[0].isnan()]
        if unusable:
            warn(f"{len(unusable):,} images cannot be used, and their posts count as having none.")
            corpus.images[np.isin(corpus.images, unusable)] = NO_IMAGE
