"""A few lines that describe the data, in which a wrong unit or a misspelt label stands out."""

from collections.abc import Sequence

import numpy as np

from ...datasets import VideoDataset
from ...datasets.classes import class_counts
from ...datasets.pieces import times_by_video
from ...formats.text_tables import TextTable

MAX_CLASSES = 40


def summarise(datasets: Sequence[VideoDataset]) -> str:
    datasets = [dataset for dataset in datasets if len(dataset)]
    if not datasets:
        return ""
    described = [_describe(dataset) for dataset in datasets]
    header = ["", *(" + ".join(dataset.split) for dataset in datasets)]
    rows = [[fact, *(column[fact] for column in described)] for fact in described[0]]
    blanks = [""] * len(datasets)
    classes, counts = datasets[0].annotations.classes, [class_counts(dataset.annotations) for dataset in datasets]
    rows.append([f"segments of the {len(classes)} classes" if len(classes) > 1 else "segments of the class", *blanks])
    for n, name in enumerate(classes[:MAX_CLASSES]):
        rows.append([f"  {name if name.isprintable() else repr(name):.40}", *(str(count[n]) for count in counts)])
    if len(classes) > MAX_CLASSES:
        rows.append([f"  and {len(classes) - MAX_CLASSES} more", *blanks])
    return TextTable("", header, rows, text_columns=len(header)).text().rstrip()


def _describe(dataset: VideoDataset) -> dict[str, str]:
    videos = [dataset.annotations.videos[key] for key in dataset.ids]
    lengths = np.concatenate([video.segments.lengths for video in videos])
    seconds = [
        np.diff(np.minimum(video.labelled, grid.duration)).sum()
        for video, grid in zip(videos, dataset.grids, strict=True)
    ]
    has_spans = any(video.spans for video in dataset.all_annotations.videos.values())
    return {
        "videos": str(len(times_by_video(dataset.ids))),
        "videos without segments": str(sum(not len(video.segments) for video in videos)),
        "labelled minutes" if has_spans else "minutes of video": f"{sum(seconds) / 60:.1f}",
        "channels": str(dataset.cfg.dataset.width),
        "rows a video (least, median, most)": _spread(dataset.lengths, ".0f"),
        "seconds a row": _spread(np.array([grid.step_seconds for grid in dataset.grids]), ".3g"),
        "segments": str(len(lengths)),
        "seconds a segment": _spread(lengths, ".4g"),
    }


def _spread(values: np.ndarray, style: str) -> str:
    if not len(values):
        return "-"
    three = [format(value, style) for value in np.quantile(values, [0, 0.5, 1])]
    return three[0] if three[0] == three[2] else ", ".join(three)
