import numpy as np
import pytest
import torch
from clips import pack

from tadkit.config import load_config
from tadkit.modeling.detectors import build_detector


def open_share(seed, overrides):
    """The share of a new detector's points whose ReLU passes a gradient, on the side where that share is smaller."""
    cfg = load_config("demo", overrides)
    torch.manual_seed(seed)
    detector = build_detector(cfg)
    outputs = detector(pack(cfg, detector, [np.random.default_rng(seed).normal(size=(120, 32))]))
    return (outputs.offsets[outputs.points.valid] > 0).float().mean(dim=0).min().item()


@pytest.mark.parametrize("name", ["LocPointTransformer", "FCOS"])
def test_both_boundaries_of_every_point_can_learn_from_the_first_step(name):
    assert min(open_share(seed, {"model_name": name}) for seed in range(10)) == 1


def test_from_zero_as_in_actionformer_most_points_can_be_shut_on_one_side():
    assert min(open_share(seed, {"train_cfg.offset_prior": 0}) for seed in range(10)) < 0.2
