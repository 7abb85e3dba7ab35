"""From features to final detections: packed batches, the best candidates of each level, NMS and seconds."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ...config import Config
from ...config.dataset import ExtractorConfig
from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...datasets.batching import Collator
from ...datasets.features.transforms import Scaling
from ...errors import TadkitError
from ...modeling.contrast import with_contrast
from ...modeling.detectors import Candidates, Detector, build_unseeded
from ...ops.distributed import gather, rank, world_size
from ...ops.packing import Batch
from ...prefetch import read_ahead
from ...structures import Detections
from ...video.tuning import TunedWeights
from ..checkpoints import Checkpoint
from ..precision import cast_parameters, working_dtype
from ..runtime import computing_on, explained_memory_errors, is_out_of_memory, own_device
from .batch_size import prediction_slots
from .chunks import Chunk, batches, chunks
from .long_events import LongEvents
from .suppression import ScoredSegments, nms, tile_span, tiled_nms
from .tuned_rows import TunedRows

_log = logging.getLogger(__name__)
_MAX_LEVELS = 16


class Predictor:
    """Runs `detector`, which it moves to the device and the working precision."""

    def __init__(
        self, detector: Detector[Any], cfg: Config, classes: Sequence[str], scaling: Scaling | None = None
    ) -> None:
        self.scaling = scaling
        self.tuned: TunedWeights | None = None  # the extractor's trained parts
        self._tuned_rows: TunedRows | None = None
        self.cfg, self.classes, self.device = cfg, tuple(classes), own_device(cfg)
        self.dtype = working_dtype(cfg, detector, self.device)
        cast_parameters(detector, self.dtype)
        self.detector = detector.to(self.device).eval().requires_grad_(False)
        self.slots: int | None = None  # in a batch; found at the first one, and halved whenever memory runs out

    @classmethod
    def load(cls, checkpoint: Checkpoint, cfg: Config, classes: Sequence[str]) -> Predictor:
        """With the checkpoint's EMA weights. `classes` names the outputs if the checkpoint does not."""
        detector = build_unseeded(cfg)
        checkpoint.check_fits(cfg, detector)
        detector.load_state_dict(checkpoint.weights())
        predictor = cls(detector, cfg, checkpoint.classes or classes, checkpoint.scaling)
        predictor.tuned = checkpoint.tuned_extractor()
        return predictor

    @property
    def extractor_settings(self) -> ExtractorConfig | None:
        """Of the features that the detector takes."""
        settings = self.cfg.dataset.extractor
        return self.tuned.marked(settings) if self.tuned and settings else settings

    def own_rows(self, videos: Sequence[VideoFeatures]) -> Sequence[VideoFeatures]:
        """A data set's videos with the rows that the detector was trained for."""
        if self.tuned is None:
            return videos
        if self._tuned_rows is None or self._tuned_rows.tuned is not self.tuned:
            self._tuned_rows = TunedRows(self.cfg, self.tuned, self.device)
        return [self._tuned_rows.of(video) for video in videos]

    def detect(
        self,
        videos: Sequence[VideoFeatures],
        ids: Sequence[str],
        *,
        settings: TestConfig | None = None,
        progress: bool = False,
        shared: bool = True,
    ) -> Detections:
        """By video and then by falling score. If `shared`, each process of a job takes a part, and gets all."""
        videos, settings = self.own_rows(videos), settings or self.cfg.test_cfg
        order = sorted(range(len(videos)), key=lambda n: -videos[n].length)
        order = order[rank() :: world_size()] if shared else order
        parts = [[np.zeros((0, 2)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64)]]
        long_events = None
        if self.cfg.model.step_head:
            long_events = LongEvents(self.detector.members[0].step_head.longest, [video.length for video in videos])
        bar = tqdm(total=len(order), unit="video", leave=False, disable=None if progress and not rank() else True)
        with (
            bar,
            explained_memory_errors("Free the device, or set devices=cpu."),
            computing_on(self.device, self.cfg),
            torch.inference_mode(),
        ):
            for segments, count in self._suppressed(videos, order, settings, long_events):
                if long_events:
                    segments = long_events.mend(segments)
                columns = (segments.bounds, segments.scores, segments.labels, segments.videos)
                parts.append([column.cpu().numpy() for column in columns])
                bar.update(count)
        parts = [part for share in gather(parts) for part in share] if shared else parts
        bounds, scores, labels, index = (np.concatenate(column) for column in zip(*parts, strict=True))
        detections = Detections(tuple(ids), self.classes, index, bounds, scores, labels)
        detections = detections[np.argsort(index, kind="stable")]
        edges = np.searchsorted(detections.videos, range(len(videos) + 1))
        for video, first, stop in zip(videos, edges[:-1], edges[1:], strict=True):
            detections.bounds[first:stop] = video.grid.to_seconds(detections.bounds[first:stop])
        return detections

    def _suppressed(
        self,
        videos: Sequence[VideoFeatures],
        order: Sequence[int],
        settings: TestConfig,
        long_events: LongEvents | None,
    ) -> Iterator[tuple[ScoredSegments, int]]:
        """What NMS leaves of the videos that each batch finishes, and the number of those."""
        stretch, margin = settings.cap_steps, self.cfg.dataset.max_seq_len
        if stretch is None:
            for segments, count in self._candidates(videos, order, settings, long_events):
                yield nms(segments, settings), count
            return
        for stretches, alike in groupby(order, lambda index: math.ceil(videos[index].length / stretch)):
            caps = {
                "pre_nms_topk": settings.pre_nms_topk * stretches,
                "max_seg_num": settings.max_seg_num * min(stretches, math.ceil(tile_span(margin) / stretch)),
            }
            scaled = settings.model_copy(update=caps)
            for segments, count in self._candidates(videos, list(alike), scaled, long_events):
                yield tiled_nms(segments, scaled, margin), count

    def _candidates(
        self,
        videos: Sequence[VideoFeatures],
        order: Sequence[int],
        settings: TestConfig,
        long_events: LongEvents | None,
    ) -> Iterator[tuple[ScoredSegments, int]]:
        """The best candidates of the videos that each batch finishes, and the number of those."""
        waiting: list[ScoredSegments] = []  # from the earlier chunks of an unfinished video
        kept = 0
        for group, segments in self._batch_results(videos, order, settings, long_events):
            waiting.append(segments)
            finished = sum(chunk.last for chunk in group)
            # Pruning only when the list has doubled keeps both memory and time linear.
            if not finished and sum(len(part.scores) for part in waiting) <= 2 * kept:
                continue
            segments = _best_of_levels(
                ScoredSegments._make(map(torch.cat, zip(*waiting, strict=True))), settings.pre_nms_topk
            )
            unfinished = segments.videos == (-1 if group[-1].last else group[-1].clip.video)
            waiting = [segments.where(unfinished)]
            kept = len(waiting[0].scores)
            if finished:
                long_enough = segments.bounds.diff(dim=1)[:, 0] > settings.duration_thresh
                yield segments.where(~unfinished & long_enough), finished

    def _batch_results(
        self,
        videos: Sequence[VideoFeatures],
        order: Sequence[int],
        settings: TestConfig,
        long_events: LongEvents | None,
    ) -> Iterator[tuple[list[Chunk], ScoredSegments]]:
        """The chunks of each batch, with their candidates above the threshold."""
        packing = self.detector.packing
        collate = Collator(videos, packing, self.device, self.dtype, self.scaling)
        pieces = [chunk for n in order for chunk in chunks(n, videos[n].length, packing)]
        self.slots = self.slots or prediction_slots(self.detector, self.cfg, self.device, self.dtype)

        def read(group: list[Chunk], slots: int) -> tuple[list[Chunk], Batch]:
            return group, collate([chunk.clip for chunk in group], quantum=max(slots // 16, 1))

        done = 0
        while done < len(pieces):
            groups = batches(pieces[done:], packing, self.slots)
            with closing(read_ahead(partial(read, slots=self.slots), groups, self.cfg.loader.num_workers)) as reader:
                for group, batch in reader:
                    try:
                        segments = self._predict(batch, group, videos, settings, long_events)
                    except RuntimeError as error:
                        if len(group) == 1 or not is_out_of_memory(error):
                            raise
                        self.slots = min(self.slots, len(batch.features)) // 2
                        _log.info("Memory ran out, so prediction goes on with runtime.predict_steps=%d.", self.slots)
                        break
                    done += len(group)
                    yield group, segments

    def _predict(
        self,
        batch: Batch,
        group: Sequence[Chunk],
        videos: Sequence[VideoFeatures],
        settings: TestConfig,
        long_events: LongEvents | None,
    ) -> ScoredSegments:
        outputs = self.detector(batch.to(self.device))
        candidates = self.detector.decode(outputs)
        if self.device.type == "mps":  # it has no float64, which all that follows needs
            candidates = Candidates._make(column.cpu() for column in candidates)
        if not (candidates.scores.sum() + candidates.bounds.sum()).isfinite():
            broken = ~(candidates.scores.sum(dim=1) + candidates.bounds.sum(dim=1)).isfinite()
            name = videos[group[int(candidates.clip[broken.int().argmax()])].clip.video].name
            raise TadkitError(f"{name}: the model's output is not finite. Check the scale of these features.")
        if not (long_events and (settings.contrast or long_events.wanted(group))):
            return _above_threshold(candidates, group, settings.pre_nms_thresh)
        coverage = self.detector.coverage(outputs).to(candidates.scores.device)
        if settings.contrast:
            candidates = with_contrast(candidates, coverage, batch, settings.contrast)
        segments = _above_threshold(candidates, group, settings.pre_nms_thresh)
        long_events.record(group, batch.starts, coverage)  # last, since a batch that runs out of memory is repeated
        return segments


def _above_threshold(candidates: Candidates, group: Sequence[Chunk], threshold: float) -> ScoredSegments:
    table = torch.tensor([(chunk.clip.video, chunk.clip.start, chunk.first, chunk.stop) for chunk in group])
    video, start, first, stop = table.to(candidates.clip.device)[candidates.clip].unbind(dim=1)
    position = candidates.position + start
    points, labels = ((candidates.scores > threshold) & ((position >= first) & (position < stop))[:, None]).nonzero().T
    bounds = candidates.bounds.double() + start[:, None]
    return ScoredSegments(
        bounds[points], candidates.scores[points, labels], labels, video[points], candidates.level[points]
    )


def _best_of_levels(segments: ScoredSegments, count: int) -> ScoredSegments:
    groups = segments.videos * _MAX_LEVELS + segments.levels
    # The bits of positive floats sort as the floats do, so one sort orders by group and then by falling score.
    order = ((groups << 32) - segments.scores.view(torch.int32)).argsort(stable=True)
    groups = groups[order]
    # In this order, a segment is among its group's best if the one `count` places before it is in another group.
    among_best = torch.ones_like(groups, dtype=torch.bool)
    among_best[count:] = groups[count:] != groups[:-count]
    return segments.where(order[among_best])
