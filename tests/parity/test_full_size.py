"""The shipped configs, the full-size models and the schedules against ActionFormer's."""

import json

import pytest
import torch
import yaml

from tadkit.config import load_config
from tadkit.config.schema import OptConfig
from tadkit.engine.training.optimizer import parameter_groups
from tadkit.engine.training.schedule import learning_rate
from tadkit.modeling.detectors import build_detector


def recorded(shared, name):
    return json.loads((shared / f"parity/full_size/{name}.json").read_text())


def load_settings(settings, folder):
    (folder / "theirs.yaml").write_text(yaml.safe_dump(settings))
    return load_config(folder / "theirs.yaml")


def test_shipped_configs_equal_actionformers(shared, tmp_path):
    configs = recorded(shared, "all_configs")
    assert len(configs) == 11
    for name, settings in configs.items():
        assert load_config(name) == load_settings(settings, tmp_path), name


@pytest.mark.parametrize("name", ["thumos_i3d", "anet_i3d"])
def test_defaults_tensors_and_optimiser_order(shared, tmp_path, name):
    expected, cfg = recorded(shared, name), load_config(name)
    assert cfg == load_settings(expected["resolved_config"], tmp_path)
    with torch.device("meta"):
        detector = build_detector(cfg)
    decayed, rest = (group.names for group in parameter_groups(detector, OptConfig()))
    assert expected["tensors"] == {
        f"module.{key}": {
            "shape": list(value.shape),
            "group": "decay" if key in decayed else "no_decay",
            "optimizer_index": (decayed + rest).index(key),
        }
        for key, value in detector.state_dict().items()
    }
    assert detector.packing.divisor == expected["length_divisor"]


def test_schedules(shared):
    for case in recorded(shared, "lr_schedules").values():
        rates = [learning_rate(OptConfig(**case["opt"]), step, case["steps_per_epoch"]) for step in case["steps"]]
        assert rates == pytest.approx(case["lr"], rel=1e-8)


def test_schedules_that_actionformer_gets_wrong():
    assert learning_rate(OptConfig(warmup_epochs=0), 0, 10) == pytest.approx(0.001)
    steps = OptConfig(warmup=False, schedule_type="multistep", schedule_steps=[2])
    assert [learning_rate(steps, step, 10) for step in (0, 19, 20)] == pytest.approx([1e-3, 1e-3, 1e-4])
