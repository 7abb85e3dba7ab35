"""A model from cross-validation: an ensemble that has the members of its first fold, then its second's, and so on."""

from collections.abc import Iterator, Sequence

from ...modeling.detectors.ensemble import Ensemble
from .predictor import Predictor


def unseen_parts(
    predictor: Predictor, folds: Sequence[Sequence[str]], ids: Sequence[str]
) -> Iterator[tuple[Predictor, list[int]]]:
    """Predictors, each with the indices of the videos that it has not seen. A video in no fold gets the whole model."""
    fold_of = {video: fold for fold, videos in enumerate(folds) for video in videos}
    if others := [n for n, video in enumerate(ids) if video not in fold_of]:
        yield predictor, others
    members = predictor.detector.members
    for fold in range(len(folds)):
        if held_out := [n for n, video in enumerate(ids) if fold_of.get(video) == fold]:
            size = len(members) // len(folds)
            detector = members[fold] if size == 1 else Ensemble(members[fold * size : (fold + 1) * size])
            yield Predictor(detector, predictor.cfg, predictor.classes, predictor.scaling), held_out
