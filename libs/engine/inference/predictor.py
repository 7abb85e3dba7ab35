"""From features to final detections: packed batches, the best candidates of each level, NMS and seconds."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...config import Config
from ...config.schema import TestConfig
from ...datasets import VideoFeatures
from ...datasets.batching import Collator, read_ahead
from ...errors import TadkitError
from ...modeling.detectors import Candidates, Detector, build_detector
from ...ops import batched_nms
from ...ops.distributed import gather, rank, world_size
from ...ops.packing import Batch
from ...structures import Detections
from ..checkpoints import Checkpoint
from ..runtime import explained_memory_errors, own_device, working_dtype
from .chunks import Chunk, batches, chunks

_SLOTS = {"cpu": 2048, "cuda": 32_768}  # in a batch: what stays in a CPU's cache, and what keeps a GPU busy
_MAX_LEVELS = 16


class ScoredSegments(NamedTuple):
    """Segments with one class each, in steps of their video."""

    bounds: Tensor  # (N, 2) float64, since float32 would round a long video's positions
    scores: Tensor
    labels: Tensor
    videos: Tensor
    levels: Tensor

    def where(self, index: Tensor) -> "ScoredSegments":
        return ScoredSegments._make(column[index] for column in self)


class Predictor:
    """Runs `detector`, which it moves to the device and the working precision."""

    def __init__(self, detector: Detector[Any], cfg: Config, classes: Sequence[str]) -> None:
        self.cfg, self.classes, self.device = cfg, tuple(classes), own_device(cfg)
        self.dtype = working_dtype(cfg, detector, self.device)
        for parameter in detector.parameters():
            parameter.data = parameter.data.to(self.dtype)
        self.detector = detector.to(self.device).eval().requires_grad_(False)

    @classmethod
    def load(cls, checkpoint: Checkpoint, cfg: Config, classes: Sequence[str]) -> "Predictor":
        """With the checkpoint's EMA weights. `classes` names the outputs if the checkpoint does not."""
        detector = build_detector(cfg)
        checkpoint.check_fits(cfg, detector)
        detector.load_state_dict(checkpoint.weights())
        return cls(detector, cfg, checkpoint.classes or classes)

    def detect(
        self,
        videos: Sequence[VideoFeatures],
        ids: Sequence[str],
        *,
        settings: TestConfig | None = None,
        suppress: Callable[[ScoredSegments, TestConfig], ScoredSegments] | None = None,
        progress: bool = False,
        shared: bool = True,
    ) -> Detections:
        """By video and then by falling score. If `shared`, each process of a job takes a part, and gets all."""
        settings, suppress = settings or self.cfg.test_cfg, suppress or nms
        order = sorted(range(len(videos)), key=lambda n: -videos[n].length)
        order = order[rank() :: world_size()] if shared else order
        parts = [[np.zeros((0, 2)), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64)]]
        bar = tqdm(total=len(order), unit="video", leave=False, disable=None if progress and not rank() else True)
        with bar, explained_memory_errors("Free the device, or set devices=cpu."), torch.inference_mode():
            for segments, count in self._candidates(videos, order, settings):
                segments = segments.where(segments.bounds.diff(dim=1)[:, 0] > settings.duration_thresh)
                parts.append([column.cpu().numpy() for column in suppress(segments, settings)[:4]])
                bar.update(count)
        parts = [part for share in gather(parts) for part in share] if shared else parts
        bounds, scores, labels, index = (np.concatenate(column) for column in zip(*parts, strict=True))
        detections = Detections(tuple(ids), self.classes, index, bounds, scores, labels)
        detections = detections[np.argsort(index, kind="stable")]
        edges = np.searchsorted(detections.videos, range(len(videos) + 1))
        for video, first, stop in zip(videos, edges[:-1], edges[1:], strict=True):
            detections.bounds[first:stop] = video.grid.to_seconds(detections.bounds[first:stop])
        return detections

    def _candidates(
        self, videos: Sequence[VideoFeatures], order: Sequence[int], settings: TestConfig
    ) -> Iterator[tuple[ScoredSegments, int]]:
        """The best candidates of the videos that each batch finishes, and the number of those."""
        packing, budget = self.detector.packing, _SLOTS[self.device.type]
        collate = Collator(videos, packing, self.device, self.dtype)

        def read(group: list[Chunk]) -> tuple[list[Chunk], Batch]:
            return group, collate([chunk.clip for chunk in group], quantum=budget // 16)

        groups = batches((chunk for n in order for chunk in chunks(n, videos[n].length, packing)), packing, budget)
        waiting: list[ScoredSegments] = []  # from the earlier chunks of an unfinished video
        kept = 0
        for group, batch in read_ahead(read, groups, self.cfg.loader.num_workers):
            candidates = self.detector.decode(self.detector(batch.to(self.device)))
            if not (candidates.scores.sum() + candidates.bounds.sum()).isfinite():
                broken = ~(candidates.scores.sum(dim=1) + candidates.bounds.sum(dim=1)).isfinite()
                name = videos[group[int(candidates.clip[broken.int().argmax()])].clip.video].name
                raise TadkitError(f"{name}: the model's output is not finite. Check the scale of these features.")
            waiting.append(_above_threshold(candidates, group, settings.pre_nms_thresh))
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
                yield segments.where(~unfinished), finished


def nms(segments: ScoredSegments, settings: TestConfig) -> ScoredSegments:
    bounds, scores, labels, videos = batched_nms(
        *segments[:4],
        method=settings.nms_method,
        iou_threshold=settings.iou_threshold,
        min_score=settings.min_score,
        sigma=settings.nms_sigma,
        max_count=settings.max_seg_num,
        per_class=settings.multiclass_nms,
        voting_threshold=settings.voting_thresh,
    )
    return ScoredSegments(bounds, scores, labels, videos, torch.zeros_like(videos))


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
    return segments.where(
        order[torch.cat([torch.ones_like(groups[:count], dtype=torch.bool), groups[count:] != groups[:-count]])]
    )
