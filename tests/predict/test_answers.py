"""What `predict` and `eval` tell someone who counts behaviour, with a model that has learned."""

import csv
import json

import numpy as np
import openpyxl
import pytest
from predict.builders import random_checkpoint, random_features, recalibrated, small_config

import tadkit
from tadkit.config import with_overrides
from tadkit.engine.inference.events import as_detections
from tadkit.evaluation import read_results
from tadkit.evaluation.events import rate_events
from tadkit.formats.events import Media


def validation_files(learned):
    return [learned.features / f"{video.id}.npy" for video in learned.videos]


def test_the_summary_adds_up_the_events_of_the_same_command(learned, tmp_path, cli):
    events, summary = tmp_path / "events.csv", tmp_path / "summary.csv"
    words = ["predict", learned.run, *validation_files(learned), "--fps", 30]
    assert cli(*words, "--out", events, "--summary", summary)[0] == 0
    listed, rows = (list(csv.DictReader(path.read_text().splitlines())) for path in (events, summary))
    assert ",".join(rows[0]) == "video,label,count,total_seconds,mean_seconds,latency_seconds,share"
    assert len(rows) == 2 * len(learned.videos) and sum(int(row["count"]) for row in rows) == len(listed) > 0
    for row in rows:
        own = [event for event in listed if (event["video"], event["label"]) == (row["video"], row["label"])]
        total = sum(float(event["end"]) - float(event["start"]) for event in own)
        assert float(row["total_seconds"]) == pytest.approx(total, abs=0.01)

    assert cli(*words, "--threshold", 1, "--summary", tmp_path / "none.xlsx", "--bin", 10)[0] == 0
    header, first, *_ = openpyxl.load_workbook(tmp_path / "none.xlsx").active.values
    assert header[:5] == ("video", "label", "bin_start", "bin_end", "count")
    assert first == (learned.videos[0].id, "class_0", 0, 10, 0, 0, None, None, 0)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--summary", "a.txt"], ".csv or .xlsx"),
        (["--summary", "a.csv", "--out", "./a.csv"], "two names"),
        (["--summary", "a.csv", "--threshold", 0], "cannot be counted"),
        (["--summary", "a.csv", "--bin", 0], "time bin"),
        (["--bin", 5], "--summary"),
        (["--summary", "mine.csv", "--out", "a.csv"], "no record"),
    ],
)
def test_a_summary_that_cannot_be_written_is_refused_first(learned, tmp_path, monkeypatch, cli, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("notes")
    status, _, errors = cli("predict", learned.run, validation_files(learned)[0], "--fps", 30, *options)
    assert status == 1 and message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["mine.csv"]


def test_names_stay_text_in_a_summary(tmp_path):
    predictions = tadkit.Predictions(("=1+1",), {"@v": []}, {}, [], {"@v": Media(duration=5.0)})
    for name in ("a.csv", "a.xlsx"):
        predictions.save_summary(tmp_path / name)
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'@v,'=1+1,0,0.0,,,0.0"
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["B2"].data_type == "s"


@pytest.mark.parametrize("changes", [{}, {"test_cfg.max_seg_num": 2}, {"test_cfg.min_score": 0.9}])
def test_eval_rates_the_events_that_predict_lists_whatever_the_caps(learned, tmp_path, changes):
    run = recalibrated(learned.run, tmp_path / "a.pth.tar", class_thresholds={"class_1": 0.03})
    rated = tadkit.evaluate_run(with_overrides(learned.cfg, changes, "test"), run, out=tmp_path).events
    assert rated == read_results(tmp_path).events and rated.tuned_on_scored_videos
    predictions = tadkit.load(run).predict_all(validation_files(learned), fps=30)
    expected = rate_events(as_detections(predictions.events, predictions.classes), learned.truth.select(["validation"]))
    for name, rating in expected.per_class.items():
        ours = rated.per_class[name]
        assert (ours.listed, ours.correct) == (rating.listed, rating.correct)
        assert ours.kappa.value == pytest.approx(rating.kappa.value, abs=0.01)


def test_only_configs_that_ask_get_plain_words(learned, tmp_path, cli):
    words = ["eval", learned.run / "config.yaml", learned.run, "--out", tmp_path]
    assert cli(*words)[1].splitlines()[-1].startswith("Average mAP")
    assert "chosen on these same videos" in cli(*words, "--set", "test_cfg.plain_words=true")[1]
    out = cli(*words, "--set", "test_cfg.plain_words=true", "val_split=training")[1]
    assert "Kappa" in out and "same videos" not in out
    assert not json.loads((tmp_path / "metrics.json").read_text())["events"]["tuned_on_scored_videos"]


def test_a_class_has_its_own_threshold_until_one_is_given(learned, tmp_path):
    model = tadkit.load(recalibrated(learned.run, tmp_path / "a.pth.tar", class_thresholds={"class_1": 1.0}))
    assert model.thresholds == {"class_0": model.threshold, "class_1": 1}

    def labels(**options):
        events = model.predict_all(validation_files(learned), fps=30, **options).events
        return {event.label for own in events.values() for event in own}

    assert labels() == {"class_0"} and labels(threshold=model.threshold) == {"class_0", "class_1"}
    model.threshold = 0.2
    assert labels() == {"class_0", "class_1"}


def test_without_a_calibration_only_other_classes_overlap(tmp_path):
    model = tadkit.load(random_checkpoint(tmp_path / "old.pth.tar", small_config()))
    events = model.predict(random_features(200), threshold=0.05)
    pairs = [(a.label, b.label) for a in events for b in events if a is not b and a.start <= b.start < a.end]
    assert pairs and all(first != second for first, second in pairs)


def test_strange_input_is_named_and_suggested_first(learned, tmp_path, cli, caplog):
    known = validation_files(learned)
    features = np.load(known[0])
    np.save(tmp_path / "ordinary.npy", features)
    np.save(tmp_path / "other_unit.npy", 20 * features)
    model = tadkit.load(learned.run)
    predictions = model.predict_all([tmp_path, *known], fps=30)
    assert predictions.unfamiliar == ["other_unit"] and predictions.worth_labelling() == ["other_unit", "ordinary"]
    assert [video for video, media in predictions.media.items() if media.is_unfamiliar] == ["other_unit"]
    status, out, errors = cli("predict", learned.run, tmp_path, "--fps", 30, "--suggest", 1)
    assert status == 0 and "other_unit  yes" in out and "ordinary" not in out + errors
    assert "trained on: other_unit." in errors
    caplog.clear()
    model.predict(features, fps=30)
    assert "Unlike" not in caplog.text
    model.predict(20 * features, fps=30)
    assert "Unlike" in caplog.text


def test_videos_are_suggested_by_close_calls_a_minute_and_then_by_their_weakest_event():
    scores, close_calls = {"sure": 0.9, "weak": 0.5, "long": 0.9, "short": 0.9}, [0, 0, 3, 1]
    events = {video: [tadkit.Event("a", 0, 1, score)] for video, score in scores.items()}
    media = {video: Media(duration=100 if video == "long" else 10) for video in scores}
    predictions = tadkit.Predictions(("a",), events, {}, [], media, {}, dict(zip(scores, close_calls, strict=True)))
    assert predictions.worth_labelling() == ["short", "long", "weak", "sure"]
