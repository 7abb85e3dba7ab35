"""From clips to packed batches on the device: the order of a run, a few batch sizes, caching and reading ahead."""

import functools
import math
import random
from collections.abc import Callable, Generator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..config import Config
from ..errors import TadkitError
from ..ops.distributed import rank, world_size
from ..ops.packing import Batch, Packing, round_up, slot_rows
from ..prefetch import read_ahead
from ..structures import Clip, Segments
from .dataset import VideoDataset
from .features.rows import VideoFeatures
from .features.transforms import Scaling

_SIZES = 16  # a training batch has one of this many sizes, so that kernels and CUDA graphs are reused
_CPU_CACHE_BYTES = 2**31


class FeatureCache:
    """The features of all videos as one tensor on the device, with a row of zeros at the end."""

    def __init__(
        self,
        videos: Sequence[VideoFeatures],
        scaling: Scaling | None,
        device: torch.device,
        dtype: torch.dtype,
        workers: int,
    ) -> None:
        self.first_rows = np.cumsum([0] + [video.length for video in videos])
        self.rows = torch.zeros(int(self.first_rows[-1] + 1), videos[0].width, device=device, dtype=dtype)
        blocks = read_ahead(lambda video: torch.from_numpy(video.read(scaling=scaling)).to(dtype), videos, workers)
        for first, block in zip(self.first_rows.tolist(), blocks, strict=False):
            self.rows[first : first + len(block)] = block

    @staticmethod
    def fits(videos: Sequence[VideoFeatures], device: torch.device, dtype: torch.dtype) -> bool:
        room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _CPU_CACHE_BYTES
        return sum(video.length * video.width for video in videos) * dtype.itemsize <= room

    def gather(self, clips: Sequence[Clip], starts: np.ndarray, slots: int) -> Tensor:
        firsts = np.array([self.first_rows[clip.video] + clip.start for clip in clips])
        index = slot_rows(starts, np.array([clip.length for clip in clips]), firsts, slots, len(self.rows) - 1)
        return self.rows.index_select(0, torch.from_numpy(index).to(self.rows.device, non_blocking=True))


class Collator:
    """Packs clips of `videos`. The result still has to be moved to the device; large tensors are pinned for that."""

    def __init__(
        self,
        videos: Sequence[VideoFeatures],
        packing: Packing,
        device: torch.device,
        dtype: torch.dtype,
        scaling: Scaling | None = None,
    ) -> None:
        self.videos, self.packing, self.device, self.dtype = videos, packing, device, dtype
        self.scaling = scaling
        self.cache: FeatureCache | None = None

    def __call__(
        self, clips: Sequence[Clip], *, cropped: bool = False, quantum: int = 1, span: int = 1, segments: int = 1
    ) -> Batch:
        """A `cropped` clip counts as a video of its own. Slots come in multiples of `quantum`; the rest are minima."""
        offsets = [0 if cropped else clip.start for clip in clips]
        whole = [clip.length if cropped else self.videos[clip.video].length for clip in clips]
        read = self.cache.gather if self.cache else self._read
        return _pack(clips, offsets, whole, self.packing, read, quantum=quantum, span=span, segments=segments)

    def _read(self, clips: Sequence[Clip], starts: np.ndarray, slots: int) -> Tensor:
        features = torch.empty(slots, self.videos[0].width, dtype=self.dtype, pin_memory=self.device.type == "cuda")
        for clip, start, stop in zip(clips, starts.tolist(), [*starts[1:].tolist(), slots], strict=True):
            rows = self.videos[clip.video].read(clip.start, clip.start + clip.length, self.scaling)
            features[start : start + clip.length] = torch.from_numpy(rows)
            features[start + clip.length : stop] = 0
        return features


def _pack(
    clips: Sequence[Clip],
    offsets: Sequence[int],
    video_lengths: Sequence[int],
    packing: Packing,
    read: Callable[[Sequence[Clip], np.ndarray, int], Tensor],
    *,
    quantum: int = 1,
    span: int = 1,
    segments: int = 1,
) -> Batch:
    """`read` gives the features, from the clips, their first slots and the number of slots."""
    coarsest, lengths = packing.strides[-1], [clip.length for clip in clips]
    padded = [packing.padded_length(length) for length in video_lengths]
    sizes = [packing.footprint(n, limit - offset) for n, limit, offset in zip(lengths, padded, offsets, strict=True)]
    starts = np.cumsum([0, *sizes[:-1]])
    slots = round_up(sum(sizes), round_up(quantum, coarsest))

    labels = np.full((len(clips), max(segments, *(len(clip.segments) for clip in clips))), -1)
    bounds = np.zeros((*labels.shape, 2), np.float32)
    for n, clip in enumerate(clips):
        count = len(clip.segments)
        bounds[n, :count], labels[n, :count] = clip.segments.bounds, clip.segments.labels
    return Batch(
        features=read(clips, starts, slots),
        starts=torch.from_numpy(starts),
        lengths=torch.from_numpy(np.array(lengths)),
        offsets=torch.from_numpy(np.array(offsets)),
        padded=torch.from_numpy(np.array(padded)),
        segments=torch.from_numpy(bounds),
        labels=torch.from_numpy(labels),
        span=round_up(max(span, *lengths), coarsest),
    )


def example_batch(
    cfg: Config,
    packing: Packing,
    lengths: Sequence[int] = (61, 23, 40),
    *,
    dtype: torch.dtype = torch.float32,
    labelled: bool = True,
    quantum: int = 1,
    span: int = 1,
) -> Batch:
    """Random clips for trying a model, each with a short and a long action. A clip depends only on its length."""
    clips = []
    for n, length in enumerate(min(length, cfg.dataset.max_seq_len) for length in lengths):
        bounds = np.array([[0.07, 0.17], [0.35, 0.79]]) * length - 0.4
        labels = np.array([length, length + 1]) % cfg.dataset.num_classes
        clips.append(Clip(n, 0, length, Segments(bounds, labels) if labelled else Segments()))

    def read(clips: Sequence[Clip], starts: np.ndarray, slots: int) -> Tensor:
        features = torch.zeros(slots, cfg.input_width, dtype=dtype)
        for clip, start in zip(clips, starts.tolist(), strict=True):
            generator = torch.Generator().manual_seed(clip.length)
            features[start : start + clip.length] = torch.randn(clip.length, cfg.input_width, generator=generator)
        return features

    return _pack(clips, [0] * len(clips), [clip.length for clip in clips], packing, read, quantum=quantum, span=span)


class TrainingBatches:
    """This process's share of each step's batch. A batch depends only on the seed and the step."""

    def __init__(
        self,
        dataset: VideoDataset,
        cfg: Config,
        packing: Packing,
        device: torch.device,
        dtype: torch.dtype,
        scaling: Scaling | None = None,
    ) -> None:
        self.dataset, self.cfg, self.device = dataset, cfg, device
        self.draws, self.steps_per_epoch = _draws(dataset, cfg), steps_per_epoch(dataset, cfg)
        self.collator = Collator(dataset.videos, packing, device, dtype, scaling)
        wanted = cfg.runtime.cache_features
        if wanted is True or (wanted == "auto" and FeatureCache.fits(dataset.videos, device, dtype)):
            self.collator.cache = FeatureCache(dataset.videos, scaling, device, dtype, cfg.loader.num_workers)

        self.span = min(int(dataset.lengths.max()), cfg.dataset.max_seq_len)
        self.parts = cfg.loader.micro_batches
        largest = math.ceil(cfg.loader.batch_size / world_size() / self.parts) * packing.footprint(
            self.span, packing.min_length
        )
        # The sizes count down from the largest batch, which is a common one.
        self.quantum = round_up(math.ceil(largest / _SIZES), packing.strides[-1])
        self.max_slots = round_up(largest, packing.strides[-1])
        # A CUDA graph needs room for the most segments that any batch has.
        self.segments = max(len(dataset.clip(n).segments) for n in range(len(dataset))) if device.type == "cuda" else 1

    def clips(self, step: int) -> list[Clip]:
        """Of all processes."""
        seed, size = self.cfg.init_rand_seed, self.cfg.loader.batch_size
        epoch, number = divmod(step, self.steps_per_epoch)
        draws = _shuffled(len(self.draws), seed, epoch)[number * size : (number + 1) * size].tolist()
        return [self.dataset.crop(self.draws[draw], random.Random(hash((seed, epoch, draw)))) for draw in draws]

    def between(self, first: int, stop: int) -> Generator[Batch]:
        """One batch for each part of each of these steps."""
        workers = 0 if self.collator.cache else self.cfg.loader.num_workers
        for batch in read_ahead(self._batch, range(first * self.parts, stop * self.parts), workers):
            yield batch.to(self.device)

    def _batch(self, number: int) -> Batch:
        step, part = divmod(number, self.parts)
        clips, packing = self.clips(step)[rank() :: world_size()][part :: self.parts], self.collator.packing
        spare = self.max_slots - sum(packing.footprint(clip.length, packing.min_length) for clip in clips)
        slots = self.max_slots - spare // self.quantum * self.quantum
        return self._collate(clips, step, slots)

    def _collate(self, clips: Sequence[Clip], step: int, slots: int) -> Batch:
        return self.collator(clips, cropped=True, quantum=slots, span=self.span, segments=max(self.segments, 1))


def steps_per_epoch(dataset: VideoDataset, cfg: Config) -> int:
    """An incomplete last batch is dropped."""
    count, size = len(_draws(dataset, cfg)), cfg.loader.batch_size
    if size > count:
        raise TadkitError(f"loader.batch_size is {size}, but an epoch has only {count} clips. Lower it to that.")
    if size < world_size():
        raise TadkitError(
            f"loader.batch_size is {size} in all, for {world_size()} processes. Give each at least one clip."
        )
    if (parts := cfg.loader.micro_batches) > 1 and size % (parts * world_size()):
        raise TadkitError(
            f"loader.batch_size is {size} in all, and does not divide into loader.micro_batches ({parts}) for each "
            f"process. Make it a multiple of {parts * world_size()}."
        )
    return count // size


def _draws(dataset: VideoDataset, cfg: Config) -> list[int]:
    """The video of each clip of an epoch."""
    length, overlap = cfg.dataset.max_seq_len, cfg.loader.crop_overlap
    extra = 0 if overlap is None else np.ceil(np.maximum(dataset.lengths - length, 0) / (length * (1 - overlap)))
    return np.repeat(np.arange(len(dataset)), 1 + np.int64(extra)).tolist()


@functools.lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
