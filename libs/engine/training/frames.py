"""Training the extractor too: batches of pictures, and an objective that turns them into features first."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...config import Config
from ...config.identity import Affects, changes
from ...datasets import VideoDataset, VideoFeatures
from ...datasets.batching import Collator, TrainingBatches
from ...datasets.features.transforms import Scaling
from ...modeling.detectors import Detector
from ...modeling.objective import Objective
from ...ops.packing import Batch, Packing
from ...structures import Clip, Segments
from ...video.trainable import Crop, Excerpt, TrainableExtractor
from ...video.tuning import check_base, load_trained_parts
from ...video.views import View
from ..checkpoints import Checkpoint


def trainable_extractor(cfg: Config, device: torch.device, earlier: Checkpoint | None) -> TrainableExtractor | None:
    """None if it stays frozen. `earlier` is the checkpoint that the run resumes or fine-tunes."""
    settings, tuning = cfg.dataset.extractor, cfg.dataset.train_extractor
    if settings is None or not tuning.enabled:
        return None
    extractor = TrainableExtractor(settings, tuning, device)
    if earlier is not None and earlier.config is not None and (tuned := earlier.tuned_extractor()):
        changed = changes(earlier.config, cfg, Affects.ROWS)
        earlier.refuse([line for line in changed if line.startswith(("dataset.train_", "dataset.extractor.model"))])
        check_base(settings.model, extractor.base_digest, tuned.base_digest)
        load_trained_parts(extractor.parts, tuned.weights, settings.model)
    return extractor


class FilmedClip(NamedTuple):
    """An entry of `Batch.filmed`."""

    crop: Crop
    video: VideoFeatures
    clip: Clip
    slot: int  # its first


class FrameBatches(TrainingBatches):
    """The batches of the frozen extractor, with decoded pictures in place of the stored rows."""

    def __init__(
        self, dataset: VideoDataset, cfg: Config, packing: Packing, extractor: TrainableExtractor, dtype: torch.dtype
    ) -> None:
        uncached = cfg.model_copy(update={"runtime": cfg.runtime.model_copy(update={"cache_features": False})})
        super().__init__(dataset, uncached, packing, extractor.device, dtype)
        self.collator = _BlankCollator(dataset.videos, packing, extractor.device, dtype)
        self.extractor = extractor

    def _collate(self, clips: Sequence[Clip], step: int, slots: int) -> Batch:
        views = [self._view(clip, step) for clip in clips]
        clips = [self._shifted(clip, view) for clip, view in zip(clips, views, strict=True)]
        batch, filmed = super()._collate(clips, step, slots), []
        for clip, view, slot in zip(clips, views, batch.starts.tolist(), strict=True):
            video = self.dataset.videos[clip.video]
            assert video.filmed is not None
            excerpt = Excerpt(video.filmed.path, video.filmed.first_row, video.stored_length)
            crop = self.extractor.read(excerpt, *video.stored_range(clip.start, clip.start + clip.length), view)
            filmed.append(FilmedClip(crop, video, clip, slot))
        return batch._replace(filmed=tuple(filmed))

    def _view(self, clip: Clip, step: int) -> View:
        """It depends on neither the process nor the part of the step that the clip falls to."""
        tuning, name = self.cfg.dataset.train_extractor, self.dataset.ids[clip.video]
        rng = random.Random(hash((self.cfg.init_rand_seed, step, clip.video, clip.start)))
        view = View.numbered(tuning, name, rng.randrange(tuning.views)) if tuning.views else View.drawn(tuning, rng)
        # A shift would show a piece of a video the frames beside it, which may be held out.
        return view if name in self.dataset.durations else view._replace(shift=0.0)

    def _shifted(self, clip: Clip, view: View) -> Clip:
        settings, grid = self.extractor.settings, self.dataset.grids[clip.video]
        steps = view.shift * settings.stride / settings.fps / grid.step_seconds
        return replace(clip, segments=Segments(clip.segments.bounds - steps, clip.segments.labels))


class _BlankCollator(Collator):
    def _read(self, clips: Sequence[Clip], starts: np.ndarray, slots: int) -> Tensor:
        return torch.zeros(slots, self.videos[0].width, dtype=self.dtype, pin_memory=self.device.type == "cuda")


class FrameObjective(Objective):
    """Of the extractor, only the trained parts are among its modules."""

    def __init__(
        self, detector: Detector[Any], cfg: Config, extractor: TrainableExtractor, scaling: Scaling | None
    ) -> None:
        super().__init__(detector, cfg)
        self.extractor, self.trained_extractor = extractor, extractor.parts
        self.scaling = scaling and Scaling(*(torch.tensor(each).float().to(extractor.device) for each in scaling))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = batch.features.clone()
        all_rows = self.extractor.rows([each.crop for each in batch.filmed])
        for (_, video, clip, slot), rows in zip(batch.filmed, all_rows, strict=True):
            steps = video.steps_from(rows, clip.start, clip.start + clip.length, self.scaling, torch)
            features[slot : slot + clip.length] = steps
        return super().forward(batch._replace(features=features, filmed=()))
