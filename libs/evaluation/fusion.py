"""Labelling class-agnostic detections with video-level class scores, the usual protocol on ActivityNet."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import TadkitError, first_few, suggest
from ..files import read_json
from ..formats.annotations.collector import unused_name
from ..formats.pickles import read_plain_pickle
from ..names import respellings
from ..structures import Detections
from .overlaps import ranks

TOP_DETECTIONS = 200


@dataclass(frozen=True)
class ScoreFile:
    """Video-level class scores."""

    path: Path
    scores: dict[str, np.ndarray]  # (K,) for each video
    names: tuple[str, ...] | None  # of the K classes, if the file lists them

    def classes_for(self, known: Sequence[str]) -> tuple[str, ...]:
        """The class of each score, spelt as in `known`. Without names in the file, the order is that of `known`."""
        if self.names is None:
            return tuple(known)
        changes = respellings(self.names, [name for name in known if name not in self.names])
        classes = tuple(changes.get(name, name) for name in self.names)
        named = [name for label_id, name in enumerate(known) if name != unused_name(label_id)]
        if missing := [name for name in named if name not in classes]:
            raise TadkitError(
                f"{self.path}: its list of classes lacks {first_few(missing)}.{suggest(missing[0], classes)} Use the "
                "same names in both places, or remove the list if the scores are in label_id order."
            )
        return classes


def read_score_file(path: Path) -> ScoreFile:
    """From JSON or a pickle of plain data. The scores may be under "results", beside a list "class" or "classes"."""
    content = read_json(path) if ".json" in path.name.lower() else read_plain_pickle(path)
    if not (isinstance(content, dict) and isinstance(content.get("results"), dict)):
        return ScoreFile(path, _scores(path, content), None)
    scores, listed = _scores(path, content["results"]), content.get("class", content.get("classes"))
    return ScoreFile(path, scores, None if listed is None else _names(path, listed, scores))


def _names(path: Path, listed: Any, scores: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    if not isinstance(listed, list | tuple | np.ndarray) or not all(isinstance(name, str | int) for name in listed):
        raise TadkitError(f"{path}: its classes are not a list of names. List one for each of a video's scores.")
    names = tuple(str(name).strip() for name in listed)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TadkitError(f"{path}: its list of classes has '{repeated[0]}' twice. Give each score its own name.")
    for video, row in scores.items():
        if len(row) != len(names):
            raise TadkitError(f"{path}: it lists {len(names)} classes, but '{video}' has {len(row)} scores. Mend it.")
    return names


def _scores(path: Path, content: Any) -> dict[str, np.ndarray]:
    if not isinstance(content, dict) or not content:
        raise TadkitError(f"{path}: expected a mapping from video ids to lists of class scores. Is it the right file?")
    scores = {}
    for video, values in content.items():
        try:
            row = np.fromiter(values, np.float64) if isinstance(values, list | tuple) else np.asarray(values, float)
        except TypeError, ValueError, OverflowError:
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

    # ActionFormer's order: by video id, then by the class's rank, then by falling score.
    alphabetical = np.argsort(np.argsort(detections.video_ids))
    kept = detections[np.lexsort((-detections.scores, alphabetical[detections.videos]))]
    kept = kept[ranks(kept.videos) < top_detections]
    order = np.argsort(np.tile(alphabetical[kept.videos], best.shape[1]), kind="stable")
    choices, rows = np.divmod(order, max(len(kept), 1))
    videos = kept.videos[rows]
    labels = best[videos, choices]
    scores = np.sqrt(table[videos, labels] * kept.scores[rows])
    return Detections(detections.video_ids, tuple(classes), videos, kept.bounds[rows], scores, labels)
