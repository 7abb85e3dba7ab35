"""Looking for faults in a data set's feature files and segments."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..config.dataset import DatasetConfig
from ..errors import TadkitError
from ..structures import Video
from .dataset import VideoDataset
from .features import VideoFeatures
from .problems import Findings

MAX_LENGTH_RATIO = 1.5
BLOCK_VALUES = 2**21  # read at a time
MIN_CONSTANT_ROWS = 4  # fewer can be equal by chance
RARE = 0.01  # of the videos
SLIGHT = 0.05  # of a video's duration: rounded times overhang by this much in files that were read correctly
EARLY = 0.6  # of a video's duration: some segment is expected to end later


def length_problem(video: VideoFeatures, settings: DatasetConfig) -> str | None:
    """Why the rows cannot belong to a video of this duration. Extractors differ by a few rows, which is accepted."""
    stride, window, fps = settings.feat_stride, settings.num_frames, video.grid.fps
    rows, frames = video.stored_length, video.grid.duration * fps
    span = (rows - 1) * stride + window
    if (
        stride <= 0
        or abs(span - frames) <= max(window, stride)
        or 1 / MAX_LENGTH_RATIO <= span / frames <= MAX_LENGTH_RATIO
    ):
        return None
    fitting = (frames - window) / max(rows - 1, 1)
    hint = f"A stride of {round(fitting) or round(fitting, 2)} would fit. " if rows > 1 and fitting > 0 else ""
    return (
        f"{video.name}: its {rows} rows span {span / fps:.4g} s at {fps:g} fps and stride {stride:g}, but the video "
        f"lasts {video.grid.duration:.5g} s. {hint}Check dataset.feat_stride and the fps, or extract it again."
    )


def inspect_features(dataset: VideoDataset, found: Findings, budget: float = np.inf) -> None:
    """Check lengths and values. If the files hold over `budget` values, only both ends of each are read."""
    settings = dataset.cfg.dataset
    share = min(budget / max(sum(video.stored_length * video.width for video in dataset.videos), 1), 1)
    gaps, constant = [], {}
    for index in tqdm(range(len(dataset)), "Checking features", unit=" videos", disable=None, delay=2, leave=False):
        key, video = dataset.ids[index], dataset.videos[index]
        if problem := length_problem(video, settings):
            found.problems.append(problem)
        elif settings.feat_stride > 0:
            gap = video.stored_length * settings.feat_stride - video.grid.duration * video.grid.fps
            gaps += [key] * (abs(gap) > settings.num_frames + 2 * settings.feat_stride)
        try:
            if _scan(video, share):
                constant[key] = video.name
        except TadkitError as error:
            found.problems.append(str(error))
    found.count("Videos whose features are somewhat shorter or longer than their duration", gaps)
    # A still picture without actions is real, and so is the odd one among thousands of videos from the web.
    if len(constant) >= RARE * len(dataset):
        for key in [key for key in constant if len(dataset.annotations.videos[key].segments)]:
            found.problems.append(
                f"{constant.pop(key)}: all its rows are equal, so its actions cannot be found. Extract it again."
            )
    found.count("Videos whose rows are all equal", list(constant))
    found.count("Videos without features", dataset.skipped * (settings.missing_features == "skip"), "They are skipped.")


def _scan(video: VideoFeatures, share: float) -> bool:
    """Read `share` of the rows, which raises for NaN. True if all rows are equal."""
    rows, first, constant = video.stored_length, None, True
    block = max(min(BLOCK_VALUES // video.width, int(share * rows)), 2)
    for start in range(0, rows, block):
        if start >= share * rows and not constant:
            video.read_stored(rows - 1, rows)  # a last window that is only partly filled is where NaN is most common
            break
        values = video.read_stored(start, min(start + block, rows))
        first = values[0] if first is None else first
        constant = constant and bool((values[-1] == first).all() and (values == first).all())
    return constant and rows >= MIN_CONSTANT_ROWS


def inspect_segments(dataset: VideoDataset, found: Findings) -> None:
    """Check the segments against the videos' durations and features."""
    path, split = dataset.annotations.path, " + ".join(dataset.split)
    videos = [dataset.annotations.videos[key] for key in dataset.ids]
    counts = [len(video.segments) for video in videos]
    if not sum(counts):
        if dataset.training and videos:
            found.problems.append(f"{path}: no video of '{split}' has a segment. Label some, or change train_split.")
        elif videos:
            found.flaws.append(f"No video of '{split}' has a segment, so it cannot be scored.")
        return
    # Without a stated duration, the video may go on for up to a step after its last row.
    limits = [
        video.duration or grid.duration + grid.step_seconds for video, grid in zip(videos, dataset.grids, strict=True)
    ]
    advice = "Check them, the fps and the stride. If the features are (channels, rows), transpose them."
    inspect_times(path, split, videos, limits, found, advice, "They are not trained on. " * dataset.training)
    if np.count_nonzero(counts) >= 5 and not any(video.duration for video in videos):
        ends = [video.segments.bounds[:, 1].max(initial=0) for video in videos]
        _inspect_early_ends(dataset, float(np.divide(ends, limits).max()), found)
    repeats = [
        video.id
        for video in videos
        if len(video.segments) > 1
        for _ in range(int((video.segments.lengths >= 1e-3).sum()) - len(video.segments.cleaned()))
    ]
    found.count("Segments that repeat an earlier one", repeats)


def inspect_times(
    path: Path,
    split: str,
    videos: Sequence[Video],
    limits: Sequence[float],
    found: Findings,
    advice: str,
    effect: str = "",
) -> None:
    """A few odd segments are flaws. When most are odd, the file has been misread, and that is a problem.

    `limits` are the videos' lengths in seconds, or infinite. `advice` is for segments that exceed them.
    """
    counts = [len(video.segments) for video in videos]
    starts, ends = np.concatenate([video.segments.bounds for video in videos]).T
    owners, durations = np.repeat(np.array([video.id for video in videos], object), counts), np.repeat(limits, counts)
    empty = ends <= starts
    outside = ~empty & ((starts >= durations) | (ends <= 0))
    misplaced = outside | ~empty & ((ends > (1 + SLIGHT) * durations) | (starts < -SLIGHT * durations))
    swapped, units = "Are start and end swapped, or is the second a length?", f"Times must be in seconds. {advice}"
    for odd, lost, what, remedy in (
        (empty, empty, "do not end after they start", swapped),
        (misplaced, outside, "lie outside their video", units),
    ):
        if 2 * odd.sum() > len(odd):
            n = int(odd.argmax())
            where, partly = f" of '{split}'" * bool(split), ", wholly or partly" * bool((odd != lost).any())
            length = f" ({durations[n]:.5g} s long)" if np.isfinite(durations[n]) else ""
            found.problems.append(
                f"{path}: {odd.sum()} of the {len(odd)} segments{where} {what}{partly}, such as {starts[n]:g} to "
                f"{ends[n]:g} s in {owners[n]}{length}. {remedy}"
            )
        else:
            found.count(f"Segments that {what}", list(owners[lost]), effect + remedy)
    overhanging = ~empty & ~outside & ((ends > durations + 1e-3) | (starts < 0))
    found.count("Segments that reach beyond their video", list(owners[overhanging]))


def _inspect_early_ends(dataset: VideoDataset, reached: float, found: Findings) -> None:
    """Without durations, this is the only sign of a stride that is stated too large, or of channels read as rows."""
    if reached >= EARLY:
        return
    finding, first = f"No segment ends later than {reached:.0%} into its video.", dataset.videos[0]
    rows, width = first.parts[0].shape
    if len({video.stored_length for video in dataset.videos}) == 1 and EARLY <= reached * rows / width <= 1 + SLIGHT:
        found.problems.append(
            f"{first.name}: the shape ({rows}, {width}) looks like (channels, rows). {finding} Transpose the files to "
            "(rows, channels) or, if they are right, give the videos' durations in the annotations."
        )
    else:
        found.flaws.append(f"{finding} Are the stride and fps right?")
