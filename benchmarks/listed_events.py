"""How right the events are that `predict` lists, and whether `--suggest` finds the videos with the most mistakes.

    python benchmarks/listed_events.py data/shrec21_init/runs/*

The runs are seeds of one project, and each figure is their mean, with the lowest and highest. A run's own thresholds
were chosen on its validation videos, which flatters. So each half of those is also listed with the other's.
"""

import argparse
from pathlib import Path

import numpy as np

from tadkit.engine.inference.events import as_detections, find_events, joined
from tadkit.engine.inference.trained import Trained, open_trained
from tadkit.engine.scoring import ValidationSet
from tadkit.evaluation.events import choose_thresholds, list_events, rate_events
from tadkit.evaluation.events.schema import TIOU
from tadkit.evaluation.matching import match
from tadkit.structures import Annotations, Detections

FIGURES = ("F1", "count_error", "count_bias", "time_error", "time_bias", "kappa")


def with_other_halfs_thresholds(trained: Trained, videos: ValidationSet) -> Detections:
    ids, truth, ranked = videos.dataset.ids, videos.dataset.annotations, videos.detect(trained.predictor)
    parts = []
    for half in (0, 1):
        others = Annotations({key: truth.videos[key] for key in ids[1 - half :: 2]}, truth.classes, truth.path)
        rules = choose_thresholds(ranked, others, trained.rules.may_overlap)
        parts.append(list_events(ranked[ranked.videos % 2 == half], rules))
    return joined(parts, ids)


def mistakes(events: Detections, truth: Annotations) -> np.ndarray:
    """(videos,) missed and false events, in the order of `truth`."""
    matching, count = match(events, truth, [TIOU]), len(truth.videos)
    found = matching.truth.videos[matching.claims[0] >= 0]
    labelled, listed, correct = (
        np.bincount(each, minlength=count) for each in (matching.truth.videos, matching.detections.videos, found)
    )
    return labelled + listed - 2 * correct


def measure(run: Path) -> dict[str, float]:
    trained = open_trained(run, None, {})
    videos = ValidationSet(trained.predictor.cfg)
    dataset, truth = videos.dataset, videos.dataset.annotations
    listings = dict(zip(dataset.ids, find_events(trained.predictor, dataset.videos, trained.rules), strict=True))
    own = as_detections({key: listing.events for key, listing in listings.items()}, dataset.classes)
    figures = {}
    for name, events in (("own", own), ("other half's", with_other_halfs_thresholds(trained, videos))):
        rating = rate_events(events, truth, durations=dataset.durations).overall
        figures |= {f"{name} thresholds, {figure}": getattr(rating, figure).value for figure in FIGURES}

    minutes = np.array([dataset.durations[key] / 60 for key in truth.videos])
    close_calls = np.array([listings[key].close_calls for key in truth.videos])
    first, rest = np.split(np.argsort(-close_calls / minutes, kind="stable"), [len(minutes) // 4])
    wrong = mistakes(own, truth)
    for name, part in (("first quarter by close calls", first), ("other videos", rest)):
        figures[f"mistakes a minute, {name}"] = wrong[part].sum() / minutes[part].sum()
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="+", type=Path, help="folders that `tadkit train` wrote")
    measured = [measure(run) for run in parser.parse_args().runs]
    for name in measured[0]:
        values = [figures[name] for figures in measured]
        print(f"{name}: {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})")
