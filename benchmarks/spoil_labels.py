"""Write the spoilt labels of `studies/bma_conditions.yaml` beside a project's annotations.

    python benchmarks/spoil_labels.py data/shrec21_init data/ludb_init

Every third training video is held back with its true labels, and the validation videos are left out.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from tadkit.datasets import read_annotations
from tadkit.formats.annotations import write_annotations

JITTER, LAG = 0.15, 0.15  # of each segment's length, and of the median length
FEW = 4  # one in so many training videos keeps its labels


def spoil(project):
    annotations = read_annotations(project / "annotations.json").select(["training"])
    videos, rng = sorted(annotations.videos.values(), key=lambda video: video.id), np.random.default_rng(0)
    held_back = [replace(video, subset="validation") for video in videos[::3]]
    training = [video for n, video in enumerate(videos) if n % 3]
    median = np.median(np.concatenate([video.segments.lengths for video in training]))

    def moved(video, seconds):
        bounds = np.sort(video.segments.bounds + seconds, axis=1).clip(0, video.duration)
        return replace(video, segments=replace(video.segments, bounds=bounds))

    def jitter(segments):
        return JITTER * segments.lengths[:, None] * rng.standard_normal(segments.bounds.shape)

    conditions = {
        "clean": training,
        "jitter": [moved(video, jitter(video.segments)) for video in training],
        # A coder's lag differs between sessions.
        "lag": [moved(video, rng.uniform(0, 2) * LAG * median) for video in training],
        "few": training[::FEW],
    }
    for name, spoilt in conditions.items():
        content = replace(annotations, videos={video.id: video for video in (*spoilt, *held_back)})
        write_annotations(project / f"{name}.json", content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="+", type=Path)
    for project in parser.parse_args().projects:
        spoil(project)
