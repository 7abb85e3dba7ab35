"""The inputs that both sides are timed on: real annotations and lengths, with simulated features and detections."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tadkit.config import load_config
from tadkit.datasets import read_annotations
from tadkit.datasets.synthetic import simulate_features

SOURCES = {"thumos_i3d": "thumos14.json", "anet_i3d": "anet1.3.json"}


def write_data(name: str, annotations: Path, folder: Path, every: int, device: str) -> Path:
    """Every `every`-th video of each split, with features. Gives a config that tadkit and ActionFormer both read."""
    folder = folder / f"{name}_every_{every}"
    paths = {"dataset.json_file": folder / "annotations.json", "dataset.feat_folder": folder / "features"}
    cfg = load_config(
        name, paths | {"output_folder": folder / "ckpt", "test_cfg.ext_score_file": None, "devices": device}
    )
    data, splits = cfg.dataset, cfg.train_split + cfg.val_split
    if not (folder / "config.yaml").exists():
        database = json.loads((annotations / SOURCES[name]).read_text())["database"]
        # ActionFormer cannot train on a video without an action, and needs every class somewhere in the file.
        usable = [
            key for key, video in database.items() if any(np.diff(a["segment"]) > 1 for a in video["annotations"])
        ]
        chosen = {
            key for split in splits for key in [k for k in usable if database[k]["subset"].lower() == split][::every]
        }
        part = {key: video if key in chosen else video | {"subset": "unused"} for key, video in database.items()}
        folder.mkdir(parents=True, exist_ok=True)
        Path(data.json_file).write_text(json.dumps({"database": part}))
        simulate_features(
            read_annotations(Path(data.json_file)).select(splits),
            folder / "features",
            width=data.width,
            stride=data.feat_stride,
            window=data.num_frames,
            fps=data.default_fps,
            prefix=data.file_prefix or "",
        )
    # Only the keys that the recipe states: ActionFormer has the same defaults, and refuses the keys that are ours.
    settings = cfg.model_dump(mode="json", exclude_unset=True)
    settings["dataset"].update(file_prefix=data.file_prefix, file_ext=".npy")  # it has no defaults for these two
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    return folder / "config.yaml"


def write_detections(name: str, annotations: Path, folder: Path) -> dict[str, Any]:
    """200 detections for each validation video: its actions, moved and stretched, a third of another class."""
    cfg, rng = load_config(name), np.random.default_rng(0)
    truth = read_annotations(annotations / SOURCES[name]).select(cfg.val_split)
    bounds, labels = [], []
    for video in truth.videos.values():
        picked = video.segments[rng.integers(len(video.segments), size=200)]
        bounds.append(np.sort(picked.bounds + rng.normal(0, 0.3, (200, 2)) * picked.lengths[:, None], axis=1))
        labels.append(np.where(rng.random(200) < 1 / 3, rng.integers(len(truth.classes), size=200), picked.labels))
    path, count = folder / f"{name}_detections.npz", 200 * len(bounds)
    columns = {"bounds": np.concatenate(bounds), "labels": np.concatenate(labels), "scores": rng.random(count)}
    np.savez(path, ids=list(truth.videos), videos=np.arange(count) // 200, **columns)
    return {
        "detections": str(path),
        "annotations": str(truth.path),
        "subset": cfg.val_split[0],
        "tiou": cfg.tiou_thresholds,
    }
