"""Exported models, and the example that runs them without torch or tadkit."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from clips import pack
from predict.builders import assert_same_events, random_checkpoint, random_features, recalibrated
from tiny import DETECTORS, WIDTH, tiny_config

import tadkit
from tadkit.cli import main
from tadkit.datasets.features.transforms import Scaling
from tadkit.engine.inference import export
from tadkit.engine.inference.trained import open_trained
from tadkit.ownership import write_output

pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

EXAMPLE = Path(__file__).parents[2] / "examples/onnx_predict.py"
Detector = runpy.run_path(str(EXAMPLE))["Detector"]
# The time of an export grows with the number of layers, so each kind of layer appears once.
SHALLOW = {
    "dataset.default_fps": 30,
    "model.backbone_arch": [1, 1, 1],
    "model.regression_range": [[0, 6], [6, 10000]],
    "model.n_mha_win_size": [5, -1],
    "model.use_abs_pe": True,
    "model.use_rel_pe": True,
    "model.fpn_type": "fpn",
    "model.fcos.tower_blocks": 1,
    "model.afsd.tower_blocks": 1,
}


def checkpoint(path, name, changes=None):
    return random_checkpoint(path, tiny_config(name, None, SHALLOW | (changes or {})), threshold=0.25)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives the folder with a detector's `model.pth.tar`, `model.onnx` and `model.pt2`."""
    folders = {}

    def get(name):
        if name not in folders:
            folder = tmp_path_factory.mktemp(name)
            files = [checkpoint(folder / "model.pth.tar", name), "--out", folder / "model.onnx", folder / "model.pt2"]
            assert main(["export", *map(str, files)]) == 0
            folders[name] = folder
        return folders[name]

    return get


def as_events(entries):
    return [tadkit.Event(**entry) for entry in entries]


def high_score(model, features, count=60, **about):
    """A threshold that leaves some events of a model with random weights, and is not close to any one's score."""
    scores = sorted((event.score for event in model.predict(features, threshold=0, **about)), reverse=True)
    return float(np.mean(scores[min(count, len(scores) - 1) :][:2])) - 1e-5


@pytest.mark.parametrize("name", DETECTORS)
def test_the_example_gets_the_events_of_predict_for_any_length(exported, name):
    model, theirs = tadkit.load(exported(name)), Detector(exported(name) / "model.onnx")
    assert theirs.meta["classes"] == list(model.classes) and theirs.meta["events"]["threshold"] == 0.25
    chunk = theirs.meta["chunks"]["rows"]
    for rows in (1, 2, 33, 96, 97, chunk + 1, 2 * chunk + 50):
        features = random_features(rows, WIDTH, seed=rows)
        threshold = high_score(model, features)
        expected = model.predict(features, threshold=threshold)
        assert_same_events(as_events(theirs.predict(features, threshold=threshold)), expected, seconds=1e-3)


@pytest.mark.parametrize("name", DETECTORS)
def test_the_torch_program_gives_the_detectors_outputs(exported, name):
    stored, predictor = {"tadkit": ""}, open_trained(exported(name), None, {"devices": "cpu"}).predictor
    program = torch.export.load(exported(name) / "model.pt2", extra_files=stored).module()
    assert json.loads(stored["tadkit"])["grid"] == {
        "fps": 30,
        "stride": 4,
        "window": 16,
        "keep_every": 1,
        "resize_to": None,
        "fill_gaps": False,
    }
    for rows in (1, 7, 64, 96):
        features, detector = random_features(rows, WIDTH), predictor.detector
        bounds, scores, _ = program(torch.from_numpy(features), torch.tensor(0), torch.tensor(rows))
        expected = detector.decode(detector(pack(predictor.cfg, detector, [features])))
        ours, theirs = expected.scores.any(dim=1), scores.any(dim=1)
        found, wanted = (bounds[theirs], scores[theirs]), (expected.bounds[ours], expected.scores[ours])
        torch.testing.assert_close(found, wanted, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "changes, about",
    [
        ({"dataset.downsample_rate": 3, "test_cfg.nms_method": "hard"}, {"duration": 19}),
        ({"dataset_name": "anet", "dataset.force_upsampling": True, "test_cfg.multiclass_nms": False}, {}),
        ({"dataset.feat_stride": 0, "test_cfg.nms_method": "none"}, {"duration": 70}),
        ({"dataset.feat_stride": 0, "dataset_name": "anet", "dataset.force_upsampling": True}, {"duration": 70}),
        ({"dataset.default_fps": None}, {"fps": 12.5}),
    ],
)
def test_the_example_follows_every_time_grid_and_kind_of_nms(exported, tmp_path, changes, about):
    """These settings leave the graph as it is, so only the metadata is made anew."""
    path = checkpoint(tmp_path / "other.pth.tar", DETECTORS[0], changes)
    model, theirs = tadkit.load(path), Detector(exported(DETECTORS[0]) / "model.onnx")
    theirs.meta = export.describe(open_trained(path, None, {}))
    features = random_features(150, WIDTH)
    about = about | {"threshold": high_score(model, features, **about)}
    assert_same_events(as_events(theirs.predict(features, **about)), model.predict(features, **about), seconds=1e-3)


@pytest.mark.parametrize("may_overlap", [None, [], [("kind 2", "kind 0")]])
def test_the_example_follows_the_thresholds_of_classes_and_their_overlaps(exported, tmp_path, may_overlap):
    run, features, own = exported(DETECTORS[0]), random_features(150, WIDTH), {"kind 0": 0.1, "kind 1": 0.45}
    path = recalibrated(run, tmp_path / "other.pth.tar", may_overlap=may_overlap, class_thresholds=own)
    theirs = Detector(exported(DETECTORS[0]) / "model.onnx")
    theirs.meta = json.loads(json.dumps(export.describe(open_trained(path, None, {}))))
    expected = tadkit.load(path).predict(features)
    assert_same_events(as_events(theirs.predict(features)), expected, seconds=1e-3)
    assert expected != tadkit.load(run).predict(features)


@pytest.mark.parametrize("thinning, head", [("stack", {"model.step_head": True, "test_cfg.contrast": 1}), ("mean", {})])
def test_the_file_holds_the_input_stage(tmp_path, thinning, head):
    raw = {"feat_stride": 1, "num_frames": 1, "drop_channels": [2], "add_rates": True, "downsample_rate": 3}
    shallow = {"model.backbone_arch": [1, 0, 1], "model.n_mha_win_size": 5, "model.use_abs_pe": False}
    cfg = tiny_config(DETECTORS[0], None, SHALLOW | shallow | head | {"dataset": raw | {"thinning": thinning}})
    scaling = Scaling(np.repeat([500.0, 0.0], WIDTH - 1), np.linspace(0.03, 0.06, 2 * WIDTH - 2))
    path = random_checkpoint(tmp_path / "model.pth.tar", cfg, scaling=scaling)
    assert main(["export", str(path), "--out", str(tmp_path / "model.onnx")]) == 0
    model, theirs = tadkit.load(path), Detector(tmp_path / "model.onnx")
    for rows in (20, 100, theirs.meta["chunks"]["rows"] + 500):
        features = random_features(rows, WIDTH, seed=rows) * 20 + 500
        features[5:9], features[:, 4], features[12, 0] = np.nan, np.nan, 1e9
        threshold = high_score(model, features)
        expected = model.predict(features, threshold=threshold)
        assert_same_events(as_events(theirs.predict(features, threshold=threshold)), expected, seconds=1e-3)


def test_the_example_runs_where_torch_and_tadkit_cannot_be_imported(exported, tmp_path):
    folder = exported(DETECTORS[0])
    np.save(tmp_path / "a.npy", random_features(70, WIDTH))
    for package in ("torch", "tadkit"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit('imported ' + __name__)")
    (tmp_path / EXAMPLE.name).write_text(EXAMPLE.read_text())  # a script's own folder comes first on the path
    command = [sys.executable, tmp_path / EXAMPLE.name, folder / "model.onnx", tmp_path / "a.npy"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert_same_events(as_events(json.loads(printed)), tadkit.load(folder).predict(tmp_path / "a.npy"), seconds=1e-3)


def test_the_files_do_not_name_this_machines_folders(exported):
    for name in ("model.onnx", "model.pt2"):
        content = (exported(DETECTORS[0]) / name).read_bytes()
        assert all(str(Path(module.__file__).parent).encode() not in content for module in (tadkit, torch))


def test_a_file_that_gives_other_outputs_is_not_written(tmp_path, cli, monkeypatch):
    def wrong(program, metadata, path):
        path.write_text("new")
        return lambda features, *others: program.module()(features + 0.1, *others)

    monkeypatch.setitem(export._WRITERS, ".pt2", wrong)
    write_output(out := tmp_path / "model.pt2", "old")
    changes = {"model.backbone_arch": [1, 0, 0], "model.regression_range": [[0, 9]], "model.n_mha_win_size": 3}
    status, _, errors = cli("export", checkpoint(tmp_path / "a.pth.tar", DETECTORS[0], changes), "--out", out)
    assert status == 1 and "differ from the model's" in errors and out.read_text() == "old"


def test_a_wrong_name_or_a_missing_extra_gives_a_short_error(tmp_path, cli, monkeypatch):
    assert "End it with .onnx" in cli("export", "run", "--out", tmp_path / "model.bin")[2]
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    status, _, errors = cli("export", "run", "--out", tmp_path / "model.onnx")
    assert (status, errors.count("\n")) == (1, 1) and "onnxscript" in errors and "[export]" in errors
