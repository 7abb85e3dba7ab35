"""A checkpoint knows what it was trained on, and is not used as if it were something else."""

import json
import shutil

import numpy as np
import pytest
import torch

import tadkit
import tadkit.evaluation
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.evaluation.events import EventRules, list_events


def edit_annotations(config, change):
    path = config.parent / "annotations.json"
    content = json.loads(path.read_text())
    change(content["database"])
    path.write_text(json.dumps(content))


def moved(database):
    database["synthetic_000"]["annotations"][0]["segment"][1] += 0.2


def relabelled(database):
    first = database["synthetic_000"]["annotations"][0]
    first["label_id"] = (first["label_id"] + 1) % 4
    first["label"] = f"class_{first['label_id']}"


def harmless(database):
    database["synthetic_014"]["annotations"][0]["segment"][1] += 0.2  # a validation video
    for video in database.values():
        video["annotations"].reverse()


@pytest.mark.parametrize("change", [moved, relabelled, harmless, "features"])
def test_resuming_in_place_is_refused_once_the_training_data_has_changed(config, cli, change):
    run = tadkit.train(tadkit.load_config(config, {"opt.early_stop_epochs": 1}))
    if change == "features":
        rows = np.load(config.parent / "features/synthetic_000.npy")
        rows[3] = 0
        np.save(config.parent / "features/synthetic_000.npy", rows)
    else:
        edit_annotations(config, change)
    status, _, errors = cli("train", config, "--resume", run)
    if change is harmless:
        assert status == 0
    else:
        assert status == 1 and f"the training {'features' if change == 'features' else 'labels'}" in errors
        assert cli("train", config, "--resume", run, "--output", "new")[0] == 0


def test_resuming_keeps_a_config_that_was_edited(config):
    run = tadkit.train(tadkit.load_config(config, {"opt.early_stop_epochs": 1}))
    (run / "config.yaml").write_text(text := (run / "config.yaml").read_text() + "# my note\n")
    tadkit.train(tadkit.load_config(config), resume=run)
    assert (run / "config.yaml").read_text() == text


def test_a_checkpoint_remembers_the_videos_of_all_its_ancestors(config):
    run = tadkit.train(tadkit.load_config(config, {"train_split": ["training", "validation"]}))
    for _ in range(2):
        cfg = tadkit.load_config(config, {"train_cfg.init_from": run, "opt.early_stop_epochs": 1})
        run = tadkit.train(cfg)
    tadkit.evaluate_run(cfg, run)
    assert json.loads((run / "metrics.json").read_text())["protocol"]["training_videos_scored"] == 3


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ({"dataset_name": "anet", "dataset.force_upsampling": True}, "dataset.max_seq_len=128"),
        ({"dataset_name": "anet", "dataset.force_upsampling": True}, "dataset_name=thumos"),
        ({"dataset.force_upsampling": True}, "dataset_name=anet"),
        ({"model.use_abs_pe": True}, "dataset.max_seq_len=128"),
        ({"dataset.downsample_rate": 2}, "dataset.thinning=mean"),
    ],
)
def test_eval_refuses_settings_that_change_the_rows(config, cli, trained, scored):
    run = tadkit.train(tadkit.load_config(config, trained | {"opt.early_stop_epochs": 1}))
    status, _, errors = cli("eval", run, run, "--set", scored)
    assert status == 1 and scored.partition("=")[0] + ": " in errors


@pytest.fixture
def released(shared, tmp_path):
    folder = shutil.copytree(shared / "released/0.1.0", tmp_path / "project", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return folder


@pytest.mark.parametrize("name", ["actionformer", "afsd", "fcos", "tridet", "halfway"])
def test_a_released_run_scores_and_predicts_as_it_did(released, cli, name):
    run = released / f"runs/config_{name}"
    stored = json.loads((run / "metrics.json").read_text())
    detections, events = (tadkit.evaluation.read_detections(run / file) for file in ("detections.json", "events.csv"))
    assert cli("eval", run / "config.yaml", run)[0] == 0
    assert json.loads((run / "metrics.json").read_text())["mAP"] == pytest.approx(stored["mAP"], abs=1e-9)
    files = [released / f"features/{video}.npy" for video in events.video_ids]
    assert cli("predict", run, *files, "--out", released / "events.json")[0] == 0
    events = list_events(events, EventRules(threshold=0))  # that release let events of one class overlap a little
    for before, file in ((detections, run / "detections.json"), (events, released / "events.json")):
        after = tadkit.evaluation.read_detections(file)
        assert [after.classes[n] for n in after.labels] == [before.classes[n] for n in before.labels]
        np.testing.assert_allclose(after.bounds, before.bounds, atol=1e-3)
        np.testing.assert_allclose(after.scores, before.scores, atol=1e-4)


def test_a_released_run_resumes_to_the_weights_of_the_run_that_was_left_alone(released, cli):
    run = released / "runs/config_halfway"
    status, _, errors = cli("train", run / "config.yaml", "--resume", run, "--set", "opt.early_stop_epochs=null")
    assert status == 0, errors
    resumed, whole = load_checkpoint(run), load_checkpoint(released / "runs/config_actionformer")
    assert resumed.scaling is None and resumed.progress.epoch == whole.progress.epoch
    halfway = load_checkpoint(run, 15).weights()
    flat = [
        torch.cat([each[name].flatten() for name in halfway]) for each in (resumed.weights(), whole.weights(), halfway)
    ]
    assert (flat[0] - flat[1]).norm() < 0.05 * (flat[2] - flat[1]).norm()
