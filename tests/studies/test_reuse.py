"""Which runs a study trains, and which it reuses."""

import json
import os
import shutil

import pytest

from tadkit.config import load_config
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training import trainer
from tadkit.studies import Plan, run_studies, source_code
from tadkit.studies.design.study_file import load_study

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


def test_keys_that_do_not_affect_training_do_not_retrain(write_study):
    path = write_study()
    scores = folder_of(path)
    for change in {"loader.num_workers": 3}, {"train_cfg.val_every": 1}, {"model.tridet.bins": 3}:
        assert folder_of(path, change) == scores
    for change in {"dataset.tiou_thresholds": [0.1]}, {"val_split": "training"}:
        assert folder_of(path, change) != scores and folder_of(path, change).parent == scores.parent


@pytest.fixture
def edit_source(folder, monkeypatch):
    """Has a copy of the package hashed in its place, and gives a function that edits a file of the copy."""
    copy = shutil.copytree(source_code.PACKAGE, folder / "wheel", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(source_code, "PACKAGE", copy)
    return lambda name: (copy / name).write_text((copy / name).read_text("utf-8") + "# edited\n", "utf-8")


def test_the_folder_follows_the_code_that_matters_wherever_it_lies(write_study, folder, request):
    path = write_study()
    scores = folder_of(path)
    edit = request.getfixturevalue("edit_source")
    losses = folder / "wheel/modeling/losses.py"
    losses.write_bytes(losses.read_bytes().replace(b"\n", b"\r\n"))
    edit("report/page.py")
    edit("cli/study.py")
    assert folder_of(path) == scores
    edit("evaluation/metrics.py")
    assert folder_of(path) != scores and folder_of(path).parent == scores.parent
    seen = [scores.parent]
    for name in "modeling/losses.py", "datasets/dataset.py", "ops/nms/csrc/nms.cpp":
        edit(name)
        seen.append(folder_of(path).parent)
    assert len(set(seen)) == 4


def test_edited_code_trains_again_and_the_table_says_why(write_study, study, trained, edit_source, folder):
    path = write_study()
    assert study(path)[0] == 0
    edit_source("modeling/losses.py")
    assert "of other source code, and so do not count: 1." in " ".join(study(path, "--table")[1].split())
    status, table, _ = study(path)
    assert (status, len(trained), len(list(folder.glob("out/runs/*/scores_*/metrics.json")))) == (0, 2, 2)
    assert "source code" not in " ".join(table.split())


def test_code_that_changes_during_a_study_is_not_filed_as_the_old(write_study, folder, jobs_done, trained, edit_source):
    plan = Plan(load_study(write_study()), folder / "out")
    edit_source("modeling/losses.py")
    (failure,) = run_studies([plan], ["cpu"])
    assert "source code has changed" in failure and not trained


def test_classes_that_look_like_numbers_are_read_back_unchanged(write_study, study, read_csv, folder):
    names, annotations = ["1e3", "yes", "007"], folder / "annotations.json"
    for number, name in enumerate(names):
        annotations.write_text(annotations.read_text().replace(f"class_{number}", name))
    assert study(write_study(), "--set", "dataset.classes=[1e3, yes, 007]")[0] == 0
    config = folder / "out" / read_csv("study.runs.csv")[0]["folder"] / "config.yaml"
    assert load_config(config).dataset.classes == names and "'1e3'" in config.read_text()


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


@pytest.mark.parametrize("name", ["paper.md", "paper.tex", "paper.csv", "paper.runs.csv"])
def test_a_users_file_is_kept_and_nothing_trains(write_study, cli, jobs_done, folder, name):
    (folder / name).write_text("mine")
    words = ["study", write_study("paper", folds=2), "--out", ".", "--devices", "cpu"]
    before = set(folder.iterdir())
    status, _, error = cli(*words)
    assert (status, jobs_done, (folder / name).read_text()) == (1, [], "mine") and name in error
    assert set(folder.iterdir()) == before


def test_a_table_that_is_edited_during_a_study_is_kept_and_the_runs_go_on(write_study, study, folder, monkeypatch):
    table, train = folder / "out/study.tex", trainer.train
    monkeypatch.setattr(trainer, "train", lambda *args, **kw: (table.write_text("mine"), train(*args, **kw)))
    path = write_study(seeds=[1, 2])
    status, _, error = study(path)
    assert (status, table.read_text()) == (1, "mine") and "has changed since tadkit wrote it" in error
    assert "Incomplete" not in study(path, "--table")[1]
    table.unlink()
    assert study(path)[0] == 0 and table.read_text() != "mine"
