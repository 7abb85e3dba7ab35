from types import SimpleNamespace

import pytest

import tadkit
from tadkit.datasets.synthetic import write_synthetic


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """A run that has learned easy synthetic data, with that data."""
    folder = tmp_path_factory.mktemp("learned")
    truth = write_synthetic(folder, classes=2, training=24, validation=6, rows=(150, 250), noise=0.3)
    changes = {
        "dataset.json_file": truth.path,
        "dataset.feat_folder": folder / "features",
        "dataset.num_classes": 2,
        "output_folder": folder,
        "devices": "cpu",
        "opt.epochs": 17,
        "train_cfg.val_every": 100,
        "train_cfg.bma.enabled": False,
    }
    cfg = tadkit.load_config("demo", changes)
    videos = list(truth.select(["validation"]).videos.values())
    return SimpleNamespace(
        cfg=cfg, run=tadkit.train(cfg, ckpt_freq=0), features=folder / "features", truth=truth, videos=videos
    )
