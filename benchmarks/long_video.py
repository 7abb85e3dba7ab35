"""Time and peak memory of predicting one long video, against its length: the figures of docs/predict.md.

The detectors are small. Each is trained for a few seconds on synthetic features, so that NMS has events to work on.
Every measurement is a fresh process on one CPU thread, which reads the features from a file.
"""

import argparse
import logging
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import tadkit

DETECTORS = {
    "LocPointTransformer": {},
    "FCOS": {"model.fcos.groups": 4, "model.fcos.tower_blocks": 2},
    "AFSD": {"model.afsd.groups": 4, "model.afsd.frames_per_step": 2},
    "TriDet": {"model.tridet.groups": 4, "model.tridet.mlp_dim": 64},
}


def train(name: str, folder: Path) -> Path:
    import torch

    torch.set_num_threads(1)
    settings = {
        "model_name": name,
        "devices": "cpu",
        "dataset.json_file": folder / "annotations.json",
        "dataset.feat_folder": folder / "features",
        "dataset.default_fps": 30,
        "output_folder": folder,
        "opt.epochs": 9,
        "opt.warmup_epochs": 1,
        "opt.learning_rate": 0.01,
        "train_cfg.val_every": 10,
        "train_cfg.bma.enabled": False,
    }
    return tadkit.train(tadkit.load_config("demo", settings | DETECTORS[name]), name, ckpt_freq=0)


def measure(run: Path, video: Path) -> tuple[int, float, float]:
    """Events, seconds of CPU, and the process's peak memory in MB."""
    import torch

    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    model = tadkit.load(run, overrides={"devices": "cpu"})
    start = time.process_time()
    events = model.predict(video)
    return len(events), time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def write_videos(folder: Path, lengths: list[int]) -> None:
    """The data set's videos, end to end and over again."""
    from tadkit.datasets.synthetic import write_synthetic

    write_synthetic(folder)
    rows = np.concatenate([np.load(path) for path in sorted(folder.glob("features/*.npy"))])
    for length in lengths:
        np.save(folder / f"{length}.npy", np.resize(rows, (length, rows.shape[1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    args = parser.parse_args()
    print("| Detector | Steps | Events | CPU time (s) | Peak memory (MB) |\n|---|--:|--:|--:|--:|")
    # A child inherits its parent's peak, so this process does none of the work.
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        folder = Path(name)
        pool.submit(write_videos, folder, args.steps).result()
        for detector in args.detectors:
            run = pool.submit(train, detector, folder).result()
            for steps in args.steps:
                events, seconds, memory = pool.submit(measure, run, folder / f"{steps}.npy").result()
                print(f"| {detector} | {steps:,} | {events:,} | {seconds:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
