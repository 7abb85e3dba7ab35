"""Every study in configs/studies."""

import json

import pytest
from tiny import TINY, tiny_config

from tadkit.config import load_config
from tadkit.config.loading import SHIPPED
from tadkit.studies.design.study_file import dotted, load_study

STUDIES = sorted(SHIPPED.glob("studies/*.yaml"))


def toy_size():
    """Overrides that shrink any detector's recipe to two steps of a tiny model."""
    tiny = dotted(tiny_config("LocPointTransformer").model_dump(mode="json"))
    keys = ["backbone_arch", "regression_range", "embd_dim", "fpn_dim", "head_dim", "head_num_layers", "n_mha_win_size"]
    keys = [f"model.{key}" for key in [*keys, "afsd.multipliers"]]
    keys += ["dataset.max_seq_len", "loader.batch_size", "loader.crop_overlap", "opt.early_stop_epochs"]
    own = {key: value for settings in TINY.values() for key, value in settings.items()}
    return {key: tiny[key] for key in keys} | own | {"opt.epochs": 1, "opt.warmup_epochs": 0}


def test_all_run_at_toy_size(folder, cli, read_csv):
    overrides = [f"{key}={json.dumps(value)}" for key, value in toy_size().items()]
    words = ["--data", "toy.yaml", "--seeds", 1, "--out", "out", "--devices", "cpu", "cpu", "--set", *overrides]
    status, tables, error = cli("study", *STUDIES, *words)
    assert status == 0, error
    assert "Incomplete" not in tables
    for path in STUDIES:
        rows = read_csv(f"{path.stem}.csv")
        assert {row["variant"] for row in rows if row["mean"]} == set(load_study(path, data=["toy.yaml"]).baselines)


@pytest.mark.parametrize("data", ["thumos", "anet"])
def test_the_three_detectors_have_their_shipped_configs(data):
    trials = load_study("detectors", data=[data], seeds=[1]).trials
    names = [f"{data}_i3d{detector}{bma}" for detector in ("", "_fcos", "_afsd") for bma in ("", "_bma")]
    assert [trial.cfg for trial in trials] == [load_config(name, {"init_rand_seed": 1}) for name in names]
