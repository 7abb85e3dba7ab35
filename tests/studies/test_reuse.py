"""Which runs a study trains, and which it reuses."""

import json
import os

import pytest

from tadkit.config import load_config
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training import trainer
from tadkit.studies import Plan, run_studies
from tadkit.studies.study_file import load_study

BMA = {"train_cfg.bma.enabled": True}


@pytest.fixture
def study(cli, jobs_done):
    return lambda *words: cli("study", *words, "--out", "out", "--devices", "cpu")


@pytest.fixture
def trained(monkeypatch):
    configs, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda cfg, *args, **kw: (configs.append(cfg), train(cfg, *args, **kw)))
    return configs


def folder_of(path, overrides=None):
    return Plan(load_study(path, overrides), path.parent / "out").runs[0].scoring.folder


def test_studies_share_runs_and_test_cfg_is_only_scored_again(write_study, study, trained, read_csv, folder):
    first = write_study("first", variants={"plain": {}, "bma": BMA})
    assert study(first)[0] == study(first)[0] == 0
    assert len(trained) == 2
    second = write_study("second", variants={"off": {"train_cfg.bma.sigma": 3}, "few": {"test_cfg.max_seg_num": 1}})
    assert study(second)[0] == 0
    assert len(trained) == 2
    (plain, _), (off, few) = read_csv("first.runs.csv"), read_csv("second.runs.csv")
    assert plain["folder"] == off["folder"] != few["folder"]
    assert json.loads((folder / "out" / few["folder"] / "metrics.json").read_text())["protocol"]["detections"] == 2


def test_the_score_is_that_of_train_and_eval_and_only_the_last_checkpoint_stays(write_study, study, read_csv, folder):
    assert study(write_study(seeds=[5]), "--set", "opt.epochs=11")[0] == 0
    cfg = load_config("toy.yaml", {"opt.epochs": 11, "init_rand_seed": 5})
    expected = 100 * evaluate_run(cfg, trainer.train(cfg)).average_mAP
    (row,) = read_csv("study.runs.csv")
    assert expected > 0 and float(row["mAP"]) == pytest.approx(expected, abs=1e-5)
    assert [path.name for path in folder.glob("out/runs/*/*.pth.tar")] == ["epoch_011.pth.tar"]


def test_the_folder_follows_the_settings_and_the_data(write_study, folder):
    path = write_study()
    seen = [folder_of(path).parent]
    annotations, features = folder / "annotations.json", next(folder.glob("features/*.npy"))
    os.utime(annotations, (1, 1))
    (folder / "features" / "unrelated.npy").touch()
    assert folder_of(path).parent == seen[0]

    seen += [folder_of(path, change).parent for change in (BMA, {"opt.learning_rate": 0.1})]
    os.utime(features, (1, 1))
    seen.append(folder_of(path).parent)
    annotations.write_text(annotations.read_text().replace("class_0", "class_9"))
    seen.append(folder_of(path).parent)
    for content in ("one", "another"):
        (folder / "file").write_text(content)
        seen.append(folder_of(path, {"train_cfg.init_from": "file"}).parent)
        seen.append(folder_of(path, {"test_cfg.ext_score_file": "file"}))
    assert len(set(seen)) == len(seen)


def test_an_upgrade_keeps_a_run_if_it_adds_a_key_but_not_if_it_changes_a_default(write_study, folder):
    path = write_study()
    place = Plan(load_study(path), folder / "out").runs[0].training
    place.claim()
    record = place.folder / ".study.json"
    content = json.loads(record.read_text())
    del content["settings"]["opt.momentum"]
    record.write_text(json.dumps(content))
    assert folder_of(path).parent == place.folder
    content["settings"]["opt.momentum"] = 0.5
    record.write_text(json.dumps(content))
    assert folder_of(path).parent != place.folder


def test_data_that_changes_during_a_study_is_not_filed_as_the_old(write_study, folder, jobs_done, trained):
    plan = Plan(load_study(write_study()), folder / "out")
    os.utime(next(folder.glob("features/*.npy")), (1, 1))
    (failure,) = run_studies([plan], ["cpu"])
    assert "has changed since the study began" in failure and not trained


def test_a_failed_run_is_reported_and_the_others_go_on(write_study, study, read_csv):
    status, table, error = study(write_study(variants={"large": {"loader.batch_size": 64}, "fine": {}}))
    assert status == 1 and "large on toy, seed 1: loader.batch_size is 64" in error
    assert "Incomplete: 1 of 2 runs" in table
    assert [bool(row["mAP"]) for row in read_csv("study.runs.csv")] == [False, True]


def test_variants_and_table_limit_the_work(write_study, study, jobs_done, folder):
    path = write_study(variants={"a": {}, "b": BMA, "c": {"opt.learning_rate": 0.1}})
    assert "Incomplete: 0 of 3" in study(path, "--table")[1]
    assert not jobs_done and not (folder / "out").exists()
    table = study(path, "--variants", "c")[1]
    assert [job.runs[0].trial.variant for job in jobs_done] == ["a", "c"]
    assert study(path, "--table")[1] == table


def test_a_variant_that_equals_its_baseline_is_pointed_out(write_study, study):
    path = write_study(variants={"a": {}, "b": {"train_cfg.bma.weight": 1}})
    assert "b on toy is the same run as its baseline" in study(path, "--table")[2]
