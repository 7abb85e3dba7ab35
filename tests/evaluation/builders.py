"""Annotations and detections from plain rows."""

import json
from pathlib import Path

import numpy as np

from tadkit.structures import Annotations, Detections, Segments, Video


def make_truth(rows, videos=None, classes=None, duration=None):
    """From (video, start, end, label) rows."""
    classes = tuple(classes or sorted({row[3] for row in rows}))
    result = {}
    for video in videos or sorted({row[0] for row in rows}):
        own = [row for row in rows if row[0] == video]
        bounds = np.array([row[1:3] for row in own], float).reshape(-1, 2)
        labels = np.array([classes.index(row[3]) for row in own], np.int64)
        result[video] = Video(video, "test", Segments(bounds, labels), duration)
    return Annotations(result, classes, Path("truth.json"))


def make_detections(rows, videos=None, classes=None):
    """From (video, start, end, label, score) rows."""
    videos = tuple(videos or dict.fromkeys(row[0] for row in rows))
    classes = tuple(classes or dict.fromkeys(row[3] for row in rows))
    return Detections(
        videos,
        classes,
        np.array([videos.index(row[0]) for row in rows], np.int64),
        np.array([row[1:3] for row in rows], float).reshape(-1, 2),
        np.array([row[4] for row in rows], float),
        np.array([classes.index(row[3]) for row in rows], np.int64),
    )


def rows_of(found):
    columns = zip(found.videos, found.bounds.tolist(), found.labels, found.scores.tolist(), strict=True)
    return [(found.video_ids[video], *bounds, found.classes[label], score) for video, bounds, label, score in columns]


def write_truth(path, rows, subsets=None, **facts):
    database = {}
    for video, start, end, label in rows:
        entry = database.setdefault(video, {"subset": (subsets or {}).get(video, "test"), **facts, "annotations": []})
        entry["annotations"].append({"label": label, "segment": [start, end]})
    path.write_text(json.dumps({"database": database}))
    return path
