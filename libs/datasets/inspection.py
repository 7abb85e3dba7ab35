"""Looking for faults in a data set's feature files and segments."""

import numpy as np
from tqdm import tqdm

from ..config.dataset import DatasetConfig
from ..errors import TadkitError
from .dataset import VideoDataset
from .features import VideoFeatures
from .problems import Findings

MAX_LENGTH_RATIO = 1.5
BLOCK_VALUES = 2**21  # read at a time
MIN_CONSTANT_ROWS = 4  # fewer can be equal by chance
RARE = 0.01  # of the videos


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
    """A few odd segments are flaws. When most are odd, the file has been misread, and that is a problem."""
    path, split = dataset.annotations.path, " + ".join(dataset.split)
    videos = [dataset.annotations.videos[key] for key in dataset.ids]
    counts = [len(video.segments) for video in videos]
    if not sum(counts):
        if dataset.training and videos:
            found.problems.append(f"{path}: no video of '{split}' has a segment. Label some, or change train_split.")
        elif videos:
            found.flaws.append(f"No video of '{split}' has a segment, so it cannot be scored.")
        return
    starts, ends = np.concatenate([video.segments.bounds for video in videos]).T
    owners = np.repeat(np.array(dataset.ids, object), counts)
    # Without a stated duration, the video may go on for up to a step after its last row.
    limits = [
        video.duration or grid.duration + grid.step_seconds for video, grid in zip(videos, dataset.grids, strict=True)
    ]
    durations = np.repeat(limits, counts)
    empty = ends <= starts
    outside = ~empty & ((starts >= durations) | (ends <= 0))
    for odd, what, remedy in (
        (empty, "do not end after they start", "Are start and end swapped, or is the second a length?"),
        (outside, "lie outside their video", "Times must be in seconds. Check them, the fps and dataset.feat_stride."),
    ):
        if odd.mean() > 0.5:
            n = int(odd.argmax())
            found.problems.append(
                f"{path}: {odd.sum()} of the {len(odd)} segments of '{split}' {what}, such as {starts[n]:g} to "
                f"{ends[n]:g} s in {owners[n]} ({durations[n]:.5g} s long). {remedy}"
            )
        else:
            found.count(
                f"Segments that {what}", list(owners[odd]), "They are not trained on. " * dataset.training + remedy
            )
    # Without durations, this is the only sign of a stride that is stated too large.
    reached = float((ends / durations).max())
    if reached < 0.6 and np.count_nonzero(counts) >= 5 and not any(video.duration for video in videos):
        found.flaws.append(f"No segment ends later than {reached:.0%} into its video. Are the stride and fps right?")
    overhanging = ~empty & ~outside & ((ends > durations + 1e-3) | (starts < 0))
    found.count("Segments that reach beyond their video", list(owners[overhanging]))
    repeats = [
        video.id
        for video in videos
        if len(video.segments) > 1
        for _ in range(int((video.segments.lengths >= 1e-3).sum()) - len(video.segments.cleaned()))
    ]
    found.count("Segments that repeat an earlier one", repeats)
