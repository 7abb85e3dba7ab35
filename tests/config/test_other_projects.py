"""Configs that were written for TriDet's release and for forks of ActionFormer."""

import json

import pytest

from tadkit.config import load_config
from tadkit.config.yaml_files import dump_yaml
from tadkit.engine.training.schedule import learning_rate
from tadkit.errors import TadkitError
from tadkit.modeling.detectors import build_detector


def load(tmp_path, model, **others):
    content = {"dataset": {"json_file": "a.json", "feat_folder": "features"}, "model": model, **others}
    (tmp_path / "c.yaml").write_text(dump_yaml(content))
    return load_config(tmp_path / "c.yaml")


def test_the_reported_cases(shared):
    assert load_config(shared / "cases/config-python-tuple/c.yaml").model.backbone_arch == (2, 2, 2)
    cfg = load_config(shared / "cases/config-tridet-release/c.yaml")
    tridet = cfg.model.tridet
    assert cfg.model_name == "TriDet"
    assert (tridet.window, tridet.mlp_dim, tridet.bins, tridet.window_factor, tridet.iou_power) == (3, 64, 8, 3, 0.5)
    case = shared / "cases/config-own-dataset-name"
    with pytest.raises(TadkitError, match=json.loads((case / "expected.json").read_text())["refusal_names"]):
        load_config(case / "c.yaml")


def test_the_releases_defaults_apply_to_its_files_alone(tmp_path):
    fixed = {"backbone_type": "SGP", "downsample_type": "max", "boudary_kernel_size": 3}
    tridet = load(tmp_path, {"n_sgp_win_size": [1, 5, 5, 5, 5, 5], **fixed}, opt={"eta_min": 1e-8}).model.tridet
    assert (tridet.window, tridet.window_factor, tridet.init_std, tridet.iou_power) == (5, 1.5, 0, 1)
    own = load(tmp_path, {"embd_dim": 512}, model_name="TriDet").model.tridet
    assert (own.window_factor, own.init_std, own.iou_power) == (5, 0.2, 0.2)


def test_a_file_of_the_release_serves_as_a_base(tmp_path):
    load(tmp_path, {"sgp_mlp_dim": 64, "num_bins": 8, "init_conv_vars": 0.1, "input_noise": 0.5})
    (tmp_path / "mine.yaml").write_text("base: c.yaml\nmodel: {tridet: {bins: 4}}")
    tridet = load_config(tmp_path / "mine.yaml", {"model.tridet.window": 3}).model.tridet
    assert (tridet.mlp_dim, tridet.bins, tridet.window, tridet.init_std, tridet.input_noise) == (64, 4, 3, 0.1, 0.5)


def test_hacs_is_scored_like_activitynet(tmp_path):
    dataset = {"json_file": "a.json", "feat_folder": "features", "backbone_type": "tsp"}
    cfg = load(tmp_path, {"sgp_mlp_dim": 64}, dataset_name="hacs", dataset=dataset)
    assert (cfg.tiou_thresholds[0], cfg.tiou_thresholds[-1], cfg.dataset.file_prefix) == (0.5, 0.95, "v_")


@pytest.mark.parametrize(
    ("model", "others", "cause"),
    [
        ({"use_trident_head": False}, {}, "use_trident_head is False"),
        ({"downsample_type": "avg"}, {}, "has only max"),
        ({"backbone_type": "conv"}, {}, "has only SGP"),
        ({"n_sgp_win_size": [1, 3, 5, 5, 5, 5]}, {}, "Give one number"),
        ({"tridet": {"bins": 3}}, {}, "Use one of the two"),
        ({}, {"model_name": "FCOS"}, "unknown key 'sgp_mlp_dim'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, model, others, cause):
    with pytest.raises(TadkitError, match=f"c.yaml.*{cause}"):
        load(tmp_path, {"sgp_mlp_dim": 64, **model}, **others)


def test_the_final_rate_and_the_boundary_kernel_take_effect(tmp_path):
    model = {"sgp_mlp_dim": 16, "head_kernel_size": 5, "boudary_kernel_size": 1}
    cfg = load(tmp_path, model | dict.fromkeys(["embd_dim", "fpn_dim", "head_dim"], 16), opt={"eta_min": 5e-5})
    assert learning_rate(cfg.opt, cfg.opt.total_epochs, 1) == pytest.approx(5e-5)
    weights = build_detector(cfg).state_dict()
    assert [weights[f"{head}_head.cls_head.conv.weight"].shape[2] for head in ("cls", "start", "end")] == [5, 1, 1]


def test_a_stray_key_does_not_make_a_tridet(tmp_path):
    with pytest.raises(TadkitError, match="unknown key 'k'"):
        load(tmp_path, {"k": 3})
