"""The random window that a video is trained on in one step (ActionFormer's rule)."""

import random

import numpy as np

from ..config.dataset import DatasetConfig
from ..structures import Clip, Segments

MAX_DRAWS = 200


def random_crop(video: Clip, offset: float, settings: DatasetConfig, rng: random.Random) -> Clip:
    """A window of at most `max_seq_len` rows that, if one is found, keeps `trunc_thresh` of some segment.

    `offset` is the steps by which a row reaches to either side of its centre.
    """
    length = min(video.length, settings.max_seq_len)
    if length == video.length and settings.crop_ratio:
        low, high = (max(round(ratio * length), 1) for ratio in settings.crop_ratio)
        length = rng.randint(low, high)
    if length == video.length:
        return video
    segments = video.segments
    needed = np.maximum(settings.trunc_thresh * segments.lengths, np.finfo(float).tiny)
    for _ in range(MAX_DRAWS if len(segments) else 1):
        start = rng.randint(0, video.length - length)
        bounds = np.minimum(np.maximum(segments.bounds, start - offset), start + length + offset)
        keep = bounds[:, 1] - bounds[:, 0] >= needed
        if keep.any():
            break
    return Clip(video.video, start, length, Segments(bounds[keep] - start, segments.labels[keep]))
