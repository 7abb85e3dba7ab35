"""Processor time of `tadkit predict` on many short feature files, against `tadkit eval` and against one at a time.

The features are simulated, and the demo's small model is trained on them for a few seconds. Everything runs in this
process on one thread, so the times leave out starting Python. They include loading the model and writing the results.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import tadkit
from tadkit.cli import main as tadkit_command
from tadkit.datasets.synthetic import write_synthetic

TRAINING_VIDEOS = 64


def prepare(folder: Path, files: int, rows: int) -> Path:
    """The run, with its config as `config.yaml` and the videos to predict in `features`."""
    truth = write_synthetic(
        folder, classes=2, training=TRAINING_VIDEOS, validation=files, rows=(rows // 2, rows * 3 // 2)
    )
    settings = {
        "devices": "cpu",
        "dataset.json_file": truth.path,
        "dataset.feat_folder": folder / "features",
        "dataset.num_classes": 2,
        "dataset.default_fps": 30,
        "output_folder": folder,
        "opt.epochs": 9,
        "train_cfg.val_every": 0,
        "train_cfg.bma.enabled": False,
    }
    config = tadkit.load_config("demo", settings)
    run = tadkit.train(config, ckpt_freq=0)
    (folder / "config.yaml").write_text(json.dumps(config.model_dump(mode="json")))
    for video in truth.select(["training"]).videos:
        (folder / "features" / f"{video}.npy").unlink()
    return run


def command(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if tadkit_command([str(word) for word in words]):
            raise SystemExit(f"tadkit {words[0]} failed.")


def one_at_a_time(run: Path, files: list[Path]) -> None:
    model = tadkit.load(run)
    for file in files:
        model.predict(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=64, help="of a file, on average")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = prepare(folder, args.files, args.rows)
        sample = sorted(folder.glob("features/*.npy"))[:300]
        works: list[tuple[str, int, Callable[[], None]]] = [
            ("predict", args.files, lambda: command("predict", run, folder / "features", "--out", folder / "out.csv")),
            ("eval", args.files, lambda: command("eval", folder / "config.yaml", run)),
            ("one at a time", len(sample), lambda: one_at_a_time(run, sample)),
        ]
        for title, count, work in works:
            start = time.process_time()
            work()
            print(f"{title:14}{1000 * (time.process_time() - start) / count:6.2f} ms a file, of {count}", flush=True)


if __name__ == "__main__":
    main()
