"""Labelling class-agnostic detections with video-level class scores, the usual protocol on ActivityNet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import TadkitError, first_few
from ..files import read_json
from ..formats.pickles import read_plain_pickle
from ..structures import Detections
from .overlaps import ranks

TOP_DETECTIONS = 200


def read_video_scores(path: Path) -> dict[str, np.ndarray]:
    """Each video's (K,) class scores, from JSON (optionally under "results") or a pickle of plain data."""
    content = read_json(path) if ".json" in path.name.lower() else read_plain_pickle(path)
    if isinstance(content, dict) and isinstance(content.get("results"), dict):
        content = content["results"]
    if not isinstance(content, dict) or not content:
        raise TadkitError(f"{path}: expected a mapping from video ids to lists of class scores. Is it the right file?")
    scores = {}
    for video, values in content.items():
        try:
            row = np.fromiter(values, np.float64) if isinstance(values, list | tuple) else np.asarray(values, float)
        except (TypeError, ValueError, OverflowError):
            row = np.zeros(0)
        if row.ndim != 1 or not row.size or not (np.isfinite(row) & (row >= 0)).all():
            raise TadkitError(f"{path}: '{video}' needs a list with one score from 0 up for each class. Mend it.")
        scores[str(video)] = row
    return scores


def fuse(
    detections: Detections,
    video_scores: Mapping[str, np.ndarray],
    classes: Sequence[str],
    *,
    top_detections: int = TOP_DETECTIONS,
    top_classes: int = 2,
) -> Detections:
    """Gives each video's best detections each of its best classes, with the score sqrt(class score * score).

    `video_scores` holds one score for each of `classes`. The detections' own labels are discarded.
    """
    used = np.unique(detections.videos)
    names = [detections.video_ids[index] for index in used]
    if missing := [name for name in names if name not in video_scores]:
        raise TadkitError(
            f"The video-level scores lack {first_few(missing)}. Use a score file that covers every video."
        )
    if odd := [name for name in names if len(video_scores[name]) != len(classes)]:
        raise TadkitError(
            f"'{odd[0]}' has {len(video_scores[odd[0]])} video-level scores, but there are {len(classes)} classes. "
            "Use a score file made for these annotations."
        )
    table = np.zeros((len(detections.video_ids), len(classes)))
    table[used] = np.reshape([video_scores[name] for name in names], (len(names), len(classes)))
    best = np.argsort(-table, axis=1, kind="stable")[:, :top_classes]

    alphabetical = np.argsort(np.argsort(detections.video_ids))
    kept = detections[np.lexsort((-detections.scores, alphabetical[detections.videos]))]
    kept = kept[ranks(kept.videos) < top_detections]
    order = np.argsort(np.tile(alphabetical[kept.videos], best.shape[1]), kind="stable")
    choices, rows = np.divmod(order, max(len(kept), 1))
    videos = kept.videos[rows]
    labels = best[videos, choices]
    scores = np.sqrt(table[videos, labels] * kept.scores[rows])
    return Detections(detections.video_ids, tuple(classes), videos, kept.bounds[rows], scores, labels)
