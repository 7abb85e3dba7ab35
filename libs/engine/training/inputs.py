"""What a run takes from its training videos besides batches: the channels' scaling, and a record of the data."""

import hashlib
import logging
from collections.abc import Iterator

import numpy as np

from ...datasets import VideoDataset
from ...datasets.features.statistics import measure_scaling, sample_rows, scale_problem
from ...datasets.features.transforms import Scaling, standardised
from ..checkpoints import Checkpoint, Lineage
from ..inference.long_events import BEYOND_THE_LONGEST

_log = logging.getLogger(__name__)
_DIGESTED_VALUES, _DIGESTED_VIDEOS = 2**26, 256


def choose_scaling(dataset: VideoDataset, parent: Checkpoint | None = None) -> Scaling | None:
    """For a new run. Fine-tuning a `parent` keeps its scaling, unless that leaves these features badly scaled."""
    data = dataset.cfg.dataset
    inherited = parent.scaling if parent else None
    if data.standardise is False:
        return None
    sample = sample_rows(dataset.videos)
    if inherited is not None and len(inherited.centre) == sample.shape[1]:
        unused = (inherited.factor == 0) & (np.ptp(sample, axis=0) > 0)
        if not unused.any() and not scale_problem(standardised(sample, inherited)):
            return inherited
        _log.info("These features are not on the scale of the checkpoint's, so they are standardised anew.")
    elif data.standardise == "auto" and not (data.is_raw and parent is None):
        if not (problem := scale_problem(sample)):
            return None
        _log.info("The features are standardised, because %s.", problem)
    return measure_scaling(dataset.videos, sample)


def lineage_of(dataset: VideoDataset, parent: Checkpoint | None) -> Lineage:
    """`parent` is the checkpoint that the run starts from, by fine-tuning or by resuming."""
    labels, features = hashlib.sha256(), hashlib.sha256(dataset.lengths.tobytes())
    for index in range(len(dataset)):
        segments = dataset.clip(index).segments
        # The order of the rows in the annotation file, and the last digits of a time, do not count.
        rows = np.column_stack([segments.labels, segments.bounds.round(3) + 0.0])
        labels.update(repr(sorted(rows.tolist())).encode())
    for rows in _digested_rows(dataset):
        features.update(rows.astype(np.float32).tobytes())
    earlier = sorted(set(parent.videos) - set(dataset.ids)) if parent else []
    return Lineage(dataset.ids, tuple(earlier), {"labels": labels.hexdigest(), "features": features.hexdigest()})


def _digested_rows(dataset: VideoDataset) -> Iterator[np.ndarray]:
    """All rows or, if reading them could take minutes, a sample. Features that were made anew differ in every row."""
    if dataset.cfg.dataset.pose:  # the last digits of derived channels may differ between processors
        return
    if sum(video.stored_length * video.stored_width for video in dataset.videos) > _DIGESTED_VALUES:
        for video in dataset.videos[:: len(dataset) // _DIGESTED_VIDEOS + 1]:
            yield video.read_stored(video.stored_length // 2, video.stored_length // 2 + 1)
        return
    for video in dataset.videos:
        for start in range(0, video.stored_length, video.block_rows):
            yield video.read_stored(start, min(start + video.block_rows, video.stored_length))


def longest_actions(dataset: VideoDataset) -> np.ndarray:
    """(K,) steps of each class's longest segment, as far as a training crop can teach it."""
    longest = np.zeros(len(dataset.classes))
    for index in range(len(dataset)):
        segments = dataset.clip(index).segments
        np.maximum.at(longest, segments.labels, segments.lengths)
    return np.minimum(longest, dataset.cfg.dataset.max_seq_len / BEYOND_THE_LONGEST)
