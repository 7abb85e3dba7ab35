"""What is measured on the training videos for the input stage: each channel's scale, and which are only clocks."""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from ...config.dataset import MAX_RAW_CHANNELS
from .rows import VideoFeatures
from .transforms import Scaling

SAMPLE_VALUES = 2**23
MIN_SAMPLE_ROWS = 4096
MAX_SAMPLE_VIDEOS = 256
_PIECES = 4  # stretches that the sample takes from a video that is too long for its share
_RARE = 0.01  # a value is an outlier if it lies far beyond all but this share on its side
_RARE_EVENT_SIZE = 4.0  # what a channel's usual excursion becomes, if it is nearly always at rest
_CLOCK_ROWS = 4096  # of each video
_MIN_CLOCK_ROWS = 8  # fewer can lie on a line by chance


def sample_rows(videos: Sequence[VideoFeatures]) -> np.ndarray:
    """(n, channels) float64 derived rows, from all over the videos. It is all their rows if they are few."""
    chosen = videos[:: math.ceil(len(videos) / MAX_SAMPLE_VIDEOS)]
    wanted = max(SAMPLE_VALUES // videos[0].stored_width, MIN_SAMPLE_ROWS)
    share = wanted / sum(video.source_length for video in chosen)
    blocks = []
    for video in chosen:
        if share >= 1:
            blocks.append(video.read_derived(0, video.source_length))
            continue
        size = math.ceil(share * video.source_length / _PIECES)
        for piece in range(_PIECES):
            start = (video.source_length - size) * (2 * piece + 1) // (2 * _PIECES)
            blocks.append(video.read_derived(start, start + size))
    return np.concatenate(blocks, dtype=np.float64)


def measure_scaling(videos: Sequence[VideoFeatures], sample: np.ndarray) -> Scaling:
    """Each channel's mean and deviation without its outliers. `sample` is the `sample_rows` of `videos`."""
    centre, deviation = np.array([_centre_and_deviation(channel) for channel in np.ascontiguousarray(sample.T)]).T
    flat = np.flatnonzero(deviation == 0)
    if len(flat) and len(sample) < sum(video.source_length for video in videos):
        # The sample may have missed a channel's only events.
        for block in _all_rows(videos):
            excursions = np.nan_to_num(np.abs(block[:, flat] - centre[flat]))
            deviation[flat] = np.maximum(deviation[flat], excursions.max(axis=0) / _RARE_EVENT_SIZE)
    return Scaling(centre, np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0))


def _centre_and_deviation(values: np.ndarray) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 0.0
    low, high = np.quantile(values, [_RARE, 1 - _RARE], method="nearest")
    if high > low:
        usual = values[(values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))]
        return usual.mean(), usual.std()
    excursions = np.abs(values[values != low] - low)
    return low, np.median(excursions) / _RARE_EVENT_SIZE if len(excursions) else 0.0


def _all_rows(videos: Sequence[VideoFeatures]) -> Iterator[np.ndarray]:
    for video in videos:
        for start in range(0, video.source_length, video.block_rows):
            yield video.read_derived(start, min(start + video.block_rows, video.source_length))


def scale_problem(sample: np.ndarray) -> str | None:
    """Why a detector would learn badly from these (n, channels) rows. The features of usual networks have none."""
    with warnings.catch_warnings(action="ignore"):  # a channel may be missing throughout
        means, deviations = np.nan_to_num(np.nanmean(sample, axis=0)), np.nan_to_num(np.nanstd(sample, axis=0))
    varying = deviations[deviations > 0]
    if not len(varying):
        return None
    spread, offset = np.sqrt(np.mean(varying**2)), np.sqrt(np.mean(means**2))
    if spread > 10 * np.median(varying) or spread > 30 * np.quantile(varying, 0.25) or _one_dominates(varying):
        return "some channels vary far more than the others"
    # A wide network has channels that are nearly dead. Among few, each one was recorded for a reason.
    if sample.shape[1] <= MAX_RAW_CHANNELS and varying.min() < np.median(varying) / 100:
        return "some channels vary far less than the others"
    if offset > 4 * spread:
        return "their values lie far from 0"
    if not 0.003 < spread < 5:
        return f"their values vary by {spread:.2g}"
    return None


def _one_dominates(deviations: np.ndarray) -> bool:
    """Among few channels, one that is ten times the others does not move the overall spread that far."""
    variances = np.sort(deviations**2)
    return len(variances) > 1 and variances[-1] > 9 * variances[:-1].sum()


def clock_channels(videos: Sequence[VideoFeatures]) -> list[int]:
    """The stored channels that only count time or rows, in every video. None, if all do."""
    judged = [video for video in videos if video.stored_length >= _MIN_CLOCK_ROWS]
    if not judged or videos[0].is_derived:  # an animal that walks steadily is no clock
        return []
    clocks = np.ones(judged[0].stored_width, bool)
    for video in judged[:: math.ceil(len(judged) / MAX_SAMPLE_VIDEOS)]:
        clocks &= _runs_evenly(video.read_stored(0, min(video.stored_length, _CLOCK_ROWS)).astype(np.float64))
        if not clocks.any():
            break
    return [] if clocks.all() else np.flatnonzero(clocks).tolist()


def _runs_evenly(rows: np.ndarray) -> np.ndarray:
    """(channels,) bool. A real clock jitters, ticks less often than the rows come, pauses, or wraps round."""
    steps, span = np.diff(rows, axis=0), rows[-1] - rows[0]
    line = np.linspace(rows[0], rows[-1], len(rows))
    one_way = (steps * np.sign(span) >= 0).all(axis=0)
    tick = np.minimum(np.abs(steps).max(axis=0), np.abs(span) / 8)  # by which a coarse clock may lag
    straight = one_way & (np.abs(rows - line).max(axis=0) < 0.05 * np.abs(span) + tick)
    usual = np.median(steps, axis=0)
    regular = (np.abs(steps - usual) < 0.25 * np.abs(usual)).mean(axis=0) >= 0.99
    # Over an eighth of the rows, jitter averages out. A pause, or a clock's rare ticks, may spoil two of the eight.
    paces = np.diff(rows[np.linspace(0, len(rows) - 1, 9).astype(int)], axis=0)
    usual_pace = np.median(paces, axis=0)
    steady = one_way & ((np.abs(paces - usual_pace) < 0.4 * np.abs(usual_pace)).sum(axis=0) >= 6)
    return straight | regular | steady
