"""A tiny config for each detector. Each learns the data of `write_tiny_data` in a few seconds."""

from tadkit.config import load_config
from tadkit.datasets.synthetic import write_synthetic

WIDTH, CLASSES, WINDOW = 16, 3, 96

_COMMON = {
    "devices": "cpu",
    "dataset.input_dim": WIDTH,
    "dataset.num_classes": CLASSES,
    "dataset.max_seq_len": WINDOW,
    "model.backbone_arch": [1, 1, 2],
    "model.regression_range": [[0, 6], [6, 12], [12, 10000]],
    "model.embd_dim": 16,
    "model.fpn_dim": 16,
    "model.head_dim": 16,
    "model.head_num_layers": 2,
    "loader.batch_size": 2,
    "loader.num_workers": 0,
    "opt.learning_rate": 0.02,
    "opt.epochs": 38,
    "opt.warmup_epochs": 2,
    "train_cfg.init_loss_norm": 10,
    "train_cfg.bma.enabled": False,
}
TINY = {
    "LocPointTransformer": {},
    "FCOS": {"model.fcos.groups": 4, "model.fcos.tower_blocks": 2},
    "AFSD": {"model.afsd.groups": 4, "model.afsd.frames_per_step": 2},
    "TriDet": {"model.tridet.groups": 4, "model.tridet.mlp_dim": 32, "model.tridet.bins": 8},
}
DETECTORS = list(TINY)


def write_tiny_data(folder):
    """Four training and two validation videos, of 64 to `WINDOW` rows."""
    return write_synthetic(folder, classes=CLASSES, width=WIDTH, training=4, validation=2, rows=(64, WINDOW), noise=0.2)


def tiny_config(name, folder=None, overrides=None):
    """`folder` holds the data and takes the runs. `overrides` maps dotted keys to values."""
    paths = folder and {
        "dataset.json_file": str(folder / "annotations.json"),
        "dataset.feat_folder": str(folder / "features"),
        "output_folder": str(folder / "runs"),
    }
    return load_config("demo", {"model_name": name} | _COMMON | TINY[name] | (paths or {}) | (overrides or {}))
