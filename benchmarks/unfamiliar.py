"""How often `predict` calls a video unlike the training data: ordinary validation videos, and strange ones.

    python benchmarks/unfamiliar.py data/golf_init --strange other_features/
    python benchmarks/unfamiliar.py data/*_init

It needs no trained model. `--strange` is a folder of .npy features of the same width, from another kind of video.
"""

import argparse
from pathlib import Path

import numpy as np

from tadkit import load_config
from tadkit.datasets import VideoDataset, wrap_features
from tadkit.engine.familiarity import measure_features


def measure(project: Path, strange: Path | None, videos: int | None) -> None:
    cfg = load_config(project)
    training = VideoDataset(cfg, cfg.train_split, training=True)
    check = measure_features(training.videos[:videos], training.ids[:videos])
    ordinary = VideoDataset(cfg, cfg.val_split, training=False).videos
    rows = [video.read_stored(0, video.stored_length).astype(np.float32) for video in ordinary]
    order = np.random.default_rng(0).permutation(rows[0].shape[1])
    cases = {
        "validation": rows,
        "ten times as large": [10 * each for each in rows],
        "channels shuffled": [each[:, order] for each in rows],
    }
    if strange:
        cases["strange"] = [np.load(file) for file in sorted(strange.glob("*.npy"))]
    for name, arrays in cases.items():
        distances = np.array([check.distance(wrap_features(each, cfg, fps=ordinary[0].grid.fps)) for each in arrays])
        print(
            f"{project.name}, {name}: {(distances > 1).sum()} of {len(distances)} flagged, "
            f"at {distances.min():.2f} to {distances.max():.2f} times the limit"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="+", type=Path, help="folders that `tadkit init` wrote")
    parser.add_argument("--strange", type=Path)
    parser.add_argument("--videos", type=int, help="take only the first so many training videos")
    args = parser.parse_args()
    for each in args.projects:
        measure(each, args.strange, args.videos)
