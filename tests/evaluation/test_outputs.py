"""What `eval`, `score`, `report`, `predict` and `export` write, and what they leave alone."""

import json
import shutil

import pytest
from evaluation.builders import write_truth

import tadkit
from tadkit.evaluation import read_detections, score_files
from tadkit.evaluation.results import RESULT_FILES
from tadkit.evaluation.summaries import TABLE_FILES
from tadkit.ownership import RECORD


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "d.csv").write_text("video,start,end,label,score\nv,1,10,a,0.5\nv,20,30,b,0.25\n")
    return tmp_path / "d.csv", write_truth(tmp_path / "truth.json", [("v", 0, 10, "a"), ("v", 20, 30, "b")])


@pytest.fixture
def project(shared, tmp_path):
    """A writable copy of what release 0.1.0 stored."""
    source = shared / "released/0.1.0"
    for path in source.rglob("*.*"):
        copy = tmp_path / "project" / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return tmp_path / "project"


@pytest.mark.parametrize("name", [*RESULT_FILES, *TABLE_FILES])
@pytest.mark.parametrize("recorded", [True, False])
def test_score_keeps_an_edited_file_and_writes_nothing(cli, files, tmp_path, name, recorded):
    out = tmp_path / "out"
    assert cli("score", *files, "--out", out)[0] == 0
    assert set(contents(out)) == {*RESULT_FILES, *TABLE_FILES, RECORD}
    if not recorded:
        (out / RECORD).unlink()
    with (out / name).open("a") as file:
        file.write("\n")
    before = contents(out)
    status, _, errors = cli("score", *files, "--tiou", 0.95, "--out", out)
    assert status == 1 and name in errors and contents(out) == before


def test_untouched_scores_are_known_without_a_record(cli, files, tmp_path):
    cli("score", *files, "--out", tmp_path / "out")
    (tmp_path / "out" / RECORD).unlink()
    assert score_files(*files, tiou=[0.95], out=tmp_path / "out").mAP == [0.5]


@pytest.mark.parametrize("name", ["actionformer", "fcos", "afsd", "tridet", "halfway"])
def test_eval_replaces_the_first_releases_results(cli, project, name):
    run = project / f"runs/config_{name}"
    before = json.loads((run / "metrics.json").read_text())
    assert cli("eval", run / "config.yaml", run)[0] == 0
    assert json.loads((run / "metrics.json").read_text())["mAP"] == pytest.approx(before["mAP"])
    other = project / "runs" / ("config_afsd" if name == "fcos" else "config_fcos")
    assert cli("eval", run / "config.yaml", run, "--out", other, "-t", 3)[0] == 0
    assert json.loads((other / "metrics.json").read_text())["protocol"]["cap"] == 3


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("scored_annotations.json", "4.909", "4.8"),
        ("scored_annotations.json", '"subset"', '"note": "checked", "subset"'),
        ("detections.json", "class_2", "class_1"),
        ("metrics.json", '"cap"', '"note": "mine",\n  "cap"'),
    ],
)
def test_eval_keeps_the_first_releases_results_once_edited(cli, project, name, old, new):
    run = project / "runs/config_halfway"
    (run / name).write_text((run / name).read_text().replace(old, new, 1))
    before = contents(run)
    status, _, errors = cli("eval", run / "config.yaml", run)
    assert status == 1 and "no record" in errors and contents(run) == before


def test_other_peoples_files_stay(cli, project, files):
    run = project / "runs/config_halfway"
    (run / "events.csv").write_text((run / "events.csv").read_text().replace("class_2", "class_1"))
    for name in ("eval_results.pkl", "page.html", "model.pt2"):
        (run / name).write_text("mine")
    before = contents(run)
    for words in (
        ["predict", run, project / "features", "--out", run / "events.csv"],
        ["eval", run / "config.yaml", run, "--saveonly"],
        ["report", run, "--out", run / "page.html"],
        ["export", run, "--out", run / "new.pt2", run / "model.pt2"],
    ):
        status, _, errors = cli(*words)
        assert status == 1 and "no record" in errors
    assert "results of `tadkit eval`" in cli("score", *files, "--out", run)[2]
    assert contents(run) == before


def test_saved_detections_score_as_eval_does(cli, project):
    run = project / "runs/config_halfway"
    for topk in (5, 20):
        assert cli("eval", run / "config.yaml", run, "--saveonly", "-t", topk)[0] == 0
    results = score_files(run / "eval_results.pkl", project / "annotations.json", subset="validation")
    assert results.mAP == pytest.approx(json.loads((run / "metrics.json").read_text())["mAP"])


def test_videos_without_labels_give_a_fused_submission(cli, project):
    run, scores = project / "runs/config_halfway", project / "scores.json"
    scores.write_text(json.dumps({"synthetic_004": [0.1, 0.7, 0.2], "synthetic_005": [0.6, 0.3, 0.1]}))
    words = "eval", run / "config.yaml", run, "--set", f"test_cfg.ext_score_file={scores}"
    assert cli(*words)[0] == 0
    content = json.loads((project / "annotations.json").read_text())
    for video in ("synthetic_004", "synthetic_005"):
        content["database"][video].update(subset="testing", annotations=[])
    (project / "annotations.json").write_text(json.dumps(content))
    status, printed, errors = cli(*words, "val_split=[testing]")
    assert (status, printed) == (0, "") and "challenge submission" in errors
    assert (run / "submission.json").read_text() == (run / "detections.json").read_text()
    submission = json.loads((run / "submission.json").read_text())
    assert {entry["label"] for entry in submission["results"]["synthetic_004"]} == {"class_1", "class_2"}


def test_predict_fuses_as_eval_does(project, caplog):
    run, scores = project / "runs/config_halfway", project / "scores.json"
    scores.write_text(json.dumps({"synthetic_004": [0.01, 0.81, 0.04], "synthetic_005": [0.6, 0.3, 0.1]}))
    overrides, features = {"test_cfg.ext_score_file": str(scores)}, project / "features/synthetic_004.npy"
    tadkit.evaluate_run(tadkit.load_config(run / "config.yaml", overrides), run)
    evaluated = read_detections(run / "detections.json")
    evaluated = evaluated[evaluated.videos == evaluated.video_ids.index("synthetic_004")]
    plain, fused = tadkit.load(run), tadkit.load(run, overrides=overrides)
    events = sorted(fused.predict(features, threshold=0), key=lambda event: event.score)
    best = evaluated[evaluated.scores.argsort()[-10:]]
    assert [event.label for event in events[-10:]] == [best.classes[label] for label in best.labels]
    assert [event.score for event in events[-10:]] == pytest.approx(best.scores, abs=1e-5)

    top = max(event.score for event in plain.predict(features, threshold=0.2))
    events = fused.predict(features, threshold=0.2)
    assert {event.label for event in events} == {"class_1"}
    assert max(event.score for event in events) == pytest.approx(0.9 * top**0.5)
    lacking = project / "features/synthetic_000.npy"
    assert fused.predict(lacking) == plain.predict(lacking) and "no scores for 'synthetic_000'" in caplog.text
