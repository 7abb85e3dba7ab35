"""Looking for faults in a data set's feature files."""

from collections import Counter, defaultdict

import numpy as np
from tqdm import tqdm

from ...datasets.dataset import VideoDataset
from ...datasets.features.rows import VideoFeatures, length_problem
from ...errors import TadkitError, first_few
from ...formats.findings import Findings

MIN_CONSTANT_ROWS = 4  # fewer can be equal by chance
RARE = 0.01  # of the videos


def inspect_features(dataset: VideoDataset, findings: Findings, budget: float = np.inf) -> None:
    """Check lengths and values. If the files hold over `budget` values, only both ends of each are read."""
    settings = dataset.cfg.dataset
    share = min(budget / max(sum(video.stored_length * video.stored_width for video in dataset.videos), 1), 1)
    misfits, constant = [], {}
    for index in tqdm(range(len(dataset)), "Checking features", unit=" videos", disable=None, delay=2, leave=False):
        key, video = dataset.ids[index], dataset.videos[index]
        if problem := length_problem(video, settings):
            findings.problems.append(problem)
        elif settings.feat_stride > 0:
            gap = video.stored_length * settings.feat_stride - video.grid.duration * video.grid.fps
            if abs(gap) > settings.num_frames + 2 * settings.feat_stride:
                misfits.append(key)
        try:
            if _scan(video, share):
                constant[key] = video.name
        except TadkitError as error:
            findings.problems.append(str(error))
    findings.count("Videos whose features are somewhat shorter or longer than their duration", misfits)
    _count_repairs(dataset, findings)
    # A still picture without actions is real, and so is the odd one among thousands of videos from the web.
    if len(constant) >= RARE * len(dataset):
        for key in [key for key in constant if len(dataset.annotations.videos[key].segments)]:
            findings.problems.append(
                f"{constant.pop(key)}: all its rows are equal, so its actions cannot be found. Extract it again."
            )
    findings.count("Videos whose rows are all equal", list(constant))
    if settings.missing_features == "skip":
        findings.count("Videos without features", dataset.skipped, "They are skipped.")


def _count_repairs(dataset: VideoDataset, findings: Findings) -> None:
    """What the readers left out or filled in, with the videos that have most of it."""
    filled: Counter[str] = Counter()
    notes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, video in zip(dataset.ids, dataset.videos, strict=True):
        if video.filled_rows:
            filled[key] = video.filled_rows
        for note, count in video.notes.items():
            notes[note][key] = count
    findings.flaws.extend(f"{note}: {_total(counts)}." for note, counts in notes.items())
    if filled:
        findings.flaws.append(f"Rows with gaps: {_total(filled)}. They are filled by straight lines.")


def _total(counts: Counter[str]) -> str:
    places = first_few([f"{count} in {key}" for key, count in counts.most_common()], 3)
    return f"{counts.total()} ({places})"


def _scan(video: VideoFeatures, share: float) -> bool:
    """Read `share` of the rows, which raises for NaN. True if all rows are equal."""
    rows, first, constant = video.stored_length, None, True
    block = max(min(video.block_rows, int(share * rows)), 2)
    for start in range(0, rows, block):
        if start >= share * rows and not constant:
            video.read_stored(rows - 1, rows)  # a last window that is only partly filled is where NaN is most common
            break
        values = video.read_stored(start, min(start + block, rows))
        first = values[0] if first is None else first
        constant = constant and bool((values[-1] == first).all() and (values == first).all())
    return constant and rows >= MIN_CONSTANT_ROWS
