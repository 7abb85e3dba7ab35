"""The shipped configs at full size, on some of the real annotations with simulated features and video-level scores."""

import json
from pathlib import Path

import numpy as np
import pytest

from tadkit.config import load_config
from tadkit.datasets import read_annotations
from tadkit.datasets.synthetic import simulate_features


@pytest.mark.parametrize(
    ("name", "source", "per_split"), [("thumos_i3d_bma", "thumos14.json", 2), ("anet_i3d_bma", "anet1.3.json", 16)]
)
def test_train_and_evaluate(shared, tmp_path, monkeypatch, cli, name, source, per_split):
    monkeypatch.chdir(tmp_path)
    cfg = load_config(name)
    data, splits = cfg.dataset, cfg.train_split + cfg.val_split
    database = json.loads((shared / "data/annotations" / source).read_text())["database"]
    chosen = [
        key
        for split in splits
        for key in [k for k, v in database.items() if v["subset"].lower() == split and v["duration"] < 60][:per_split]
    ]
    part = {key: video if key in chosen else video | {"subset": "unused"} for key, video in database.items()}
    Path(data.json_file).parent.mkdir(parents=True)
    Path(data.json_file).write_text(json.dumps({"database": part}))
    simulate_features(
        read_annotations(Path(data.json_file)).select(splits),
        Path(data.feat_folder),
        width=data.input_dim,
        stride=data.feat_stride,
        window=data.num_frames,
        fps=data.default_fps,
        prefix=data.file_prefix or "",
    )
    if cfg.test_cfg.ext_score_file:
        scores = {key: np.random.default_rng(n).dirichlet(np.ones(200)).tolist() for n, key in enumerate(chosen)}
        Path(cfg.test_cfg.ext_score_file).write_text(json.dumps({"results": scores}))

    assert cli("train", name, "--output", "a", "-p", 1, "--set", "opt.epochs=2", "opt.warmup_epochs=1")[0] == 0
    run = tmp_path / f"ckpt/{name}_a"
    steps = json.loads((run / "history.json").read_text())["steps"]
    assert len(steps) == 3 and all(row["bma_loss"] > 0 for row in steps)
    status, printed, _ = cli("eval", name, run)
    assert status == 0 and "Average mAP" in printed
    metrics, found = (json.loads((run / file).read_text()) for file in ("metrics.json", "detections.json"))
    assert metrics["protocol"]["videos"] == per_split and len(metrics["mAP"]) == len(cfg.tiou_thresholds)
    assert bool(metrics["protocol"]["fusion"]) == (name == "anet_i3d_bma")
    labels = {row["label"] for video in database.values() for row in video["annotations"]}
    assert {row["label"] for rows in found["results"].values() for row in rows} & labels
