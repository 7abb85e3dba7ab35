"""Small checkpoints with random weights, for tests that need a model but not a good one."""

from dataclasses import replace

import numpy as np
import torch

from tadkit.config import load_config
from tadkit.engine.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from tadkit.modeling.detectors import build_detector

SMALL = {
    "devices": "cpu",
    "loader.num_workers": 0,
    "dataset.input_dim": 8,
    "dataset.num_classes": 2,
    "dataset.default_fps": 30,
    "dataset.max_seq_len": 48,
    "dataset.json_file": "nowhere.json",
    "model.backbone_arch": [1, 0, 1],
    "model.regression_range": [[0, 4], [4, 10000]],
    "model.head_num_layers": 2,
    **dict.fromkeys(("model.embd_dim", "model.fpn_dim", "model.head_dim"), 8),
}


def small_config(**changes):
    """`dataset__fps=1` stands for the key `dataset.fps`."""
    return load_config("demo", SMALL | {key.replace("__", "."): value for key, value in changes.items()})


def random_detector(cfg, seed=0):
    """Unlike a fresh one, its scores are spread out, its segments have a length, and no branch is scaled to nothing."""
    torch.manual_seed(seed)
    detector = build_detector(cfg).eval()
    for name, parameter in detector.named_parameters():
        if parameter.squeeze().ndim > 1:
            parameter.data.normal_(0, parameter[0].numel() ** -0.5)
        elif name.endswith("bias"):
            parameter.data.normal_(1.5 * ("offset" in name), 0.2)
        else:
            parameter.data.uniform_(0.7, 1.3)
    return detector


def random_checkpoint(path, cfg, *, threshold=None, scaling=None, seed=0):
    weights = random_detector(cfg, seed).state_dict()
    classes = tuple(f"kind {n}" for n in range(cfg.dataset.num_classes))
    save_checkpoint(Checkpoint(path, weights, weights, None, cfg, classes, threshold, scaling))
    return path


def recalibrated(run, path, **changes):
    """A copy of the run's checkpoint at `path`, with these values in its calibration."""
    stored = load_checkpoint(run)
    weights, calibration = stored.weights(), stored.calibration.model_copy(update=changes)
    save_checkpoint(replace(stored, path=path, trained_weights=weights, ema_weights=weights, calibration=calibration))
    return path


def random_features(rows, width=8, seed=0):
    """Values that float16 holds exactly."""
    return np.random.default_rng(seed).standard_normal((rows, width), np.float32).astype(np.float16).astype(np.float32)


def assert_same_events(found, expected, seconds=1e-4):
    found, expected = (sorted(events, key=lambda e: (e[0], round(e[1], 2), e[2])) for events in (found, expected))
    assert expected, "nothing to compare"
    assert [event[0] for event in found] == [event[0] for event in expected]
    np.testing.assert_allclose([event[1:] for event in found], [event[1:] for event in expected], atol=seconds, rtol=0)
