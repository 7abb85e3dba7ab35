"""Scoring partly labelled videos: a detection counts only where somebody looked."""

from dataclasses import replace

import numpy as np

from ..intervals import cut
from ..structures import Annotations, Detections
from .overlaps import groups, overlapping

_MOSTLY = 0.5


def within_spans(detections: Detections, truth: Annotations, instances: Detections) -> Detections:
    """The detections, cut to the labelled spans as the instances are. Both are numbered alike, by `truth`'s videos.

    A detection that lies mostly outside says little about the span. What is left of it counts only if it fits what is
    left of an instance.
    """
    spans = {n: video.labelled for n, video in enumerate(truth.videos.values()) if video.spans}
    if not spans:
        return detections
    by_video = np.argsort(detections.videos, kind="stable")
    edges = np.searchsorted(detections.videos[by_video], np.arange(len(truth.videos) + 1))
    untouched = np.flatnonzero(~np.isin(detections.videos, list(spans)))
    all_rows, all_bounds, all_marginal = [untouched], [detections.bounds[untouched]], [np.zeros(len(untouched), bool)]
    for video, labelled in spans.items():
        own = by_video[edges[video] : edges[video + 1]]
        rows, pieces = cut(detections.bounds[own], labelled)
        inside = np.bincount(rows, pieces[:, 1] - pieces[:, 0], len(own))
        all_rows.append(own[rows])
        all_bounds.append(pieces)
        all_marginal.append((inside < _MOSTLY * np.diff(detections.bounds[own])[:, 0])[rows])
    rows = np.concatenate(all_rows)
    order = np.argsort(rows, kind="stable")  # the order of the file decides between equal scores
    remains = replace(detections[rows[order]], bounds=np.concatenate(all_bounds)[order])
    marginal = np.flatnonzero(np.concatenate(all_marginal)[order])

    pairs = overlapping(groups(remains[marginal]), remains.bounds[marginal], groups(instances), instances.bounds)
    keep = np.ones(len(remains), bool)
    keep[marginal] = False
    keep[marginal[pairs.detections[pairs.tiou >= _MOSTLY]]] = True
    return remains[keep]
