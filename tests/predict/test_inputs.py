"""Features as people have them, and what `tadkit predict` prints and writes."""

import csv
import json

import h5py
import numpy as np
import pytest
import torch
from predict.builders import assert_same_events, random_checkpoint, random_features, small_config

import tadkit
from tadkit import TadkitError
from tadkit.config.dataset import ExtractorConfig
from tadkit.datasets import read_annotations
from tadkit.video import Manifest, VideoRecord

FEATURES = random_features(60)
EXTRACTOR = {"model": "some/model", "fps": 30, "window": 16, "stride": 4}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", FEATURES)
    return tmp_path


@pytest.fixture
def checkpoint(folder):
    return lambda **changes: random_checkpoint(folder / "run/epoch_001.pth.tar", small_config(**changes))


@pytest.fixture
def model(checkpoint):
    return tadkit.load(checkpoint().parent)


def extracted(folder, duration=8.5, **changes):
    folder.mkdir()
    np.save(folder / "b.npy", FEATURES)
    videos = {"b": VideoRecord(duration=duration, rows=60)}
    Manifest(extractor=ExtractorConfig(**EXTRACTOR | changes), width=8, videos=videos).save(folder)
    return folder


def test_every_format_gives_the_same_events(model):
    np.save("half.npy", FEATURES.astype(np.float16))
    np.save("double.npy", np.asfortranarray(FEATURES, np.float64))
    np.savez_compressed("b.npz", feats=FEATURES)
    torch.save(torch.from_numpy(FEATURES), "c.PT")
    np.savetxt("d.csv", FEATURES, delimiter=",", header=",".join("abcdefgh"), comments="")
    with h5py.File("e.h5", "w") as file:
        file["features"] = FEATURES
    expected = model.predict("a.npy")
    assert all(isinstance(event, tadkit.Event) and event.label in model.classes for event in expected)
    for source in ("half.npy", "double.npy", "b.npz", "c.PT", "d.csv", "e.h5", FEATURES, torch.tensor(FEATURES)):
        assert model.predict(source) == expected != []


@pytest.mark.parametrize("file_ext", [".npy", ["_rgb.npy", "_flow.npy"]])
def test_rgb_and_flow_are_joined_at_the_rate_stated_beside_them(checkpoint, folder, file_ext):
    model = tadkit.load(checkpoint(dataset__file_ext=file_ext, dataset__default_fps=None))
    (folder / "two").mkdir()
    np.save("two/b_rgb.npy", np.vstack([FEATURES, FEATURES[:1]])[:, :4])
    np.save("two/b_flow.npy", FEATURES[:, 4:])
    np.save("two/b_fps.npy", 25.0)
    np.save("two/b_timestamps_ms.npy", np.arange(60))
    expected = model.predict(FEATURES, fps=25)
    for source in ("two", "two/b_flow.npy", sorted(folder.glob("two/*"))):
        found = model.predict_all(source)
        assert (found.events, found.failures) == ({"b": expected}, [])
    (folder / "two/b_flow.npy").unlink()
    with pytest.raises(TadkitError, match=r"b_flow\.npy: not found"):
        model.predict("two/b_rgb.npy")


def test_a_whole_file_may_have_rgb_in_its_name(model):
    np.save("camera_rgb.npy", FEATURES)
    assert model.predict_all("camera_rgb.npy").events == {"camera_rgb": model.predict(FEATURES)}


def test_several_folders_are_joined_as_in_training(checkpoint, folder):
    model = tadkit.load(checkpoint(dataset__feat_folder=["old/slow", "old/fast"]))
    for name, part in (("slow", FEATURES[:, :4]), ("fast", FEATURES[:, 4:])):
        (folder / name).mkdir()
        np.save(f"{name}/b.npy", part)
    assert model.predict(["fast", "slow"]) == model.predict(FEATURES)


def test_an_hdf5_file_may_hold_many_videos(checkpoint):
    model = tadkit.load(checkpoint(dataset__file_prefix="v_"))
    with h5py.File("all.hdf5", "w") as file:
        file["v_x"], file["v_y"] = FEATURES, FEATURES[:9]
    assert model.predict_all("all.hdf5").events == {"x": model.predict(FEATURES), "y": model.predict(FEATURES[:9])}
    with pytest.raises(TadkitError, match="2 videos"):
        model.predict("all.hdf5")


def test_the_frame_rate_is_never_guessed(checkpoint, cli):
    run = checkpoint(dataset__default_fps=None)
    status, printed, errors = cli("predict", run, "a.npy")
    assert (status, printed) == (1, "") and "a.npy" in errors and "--fps" in errors
    slow, fast = (tadkit.load(run).predict("a.npy", fps=fps) for fps in (10, 20))
    assert_same_events(slow, [event._replace(start=2 * event.start, end=2 * event.end) for event in fast])
    for fps in ("0", "-5", "nan", "inf"):
        assert "positive number" in cli("predict", run, "a.npy", f"--fps={fps}")[2]

    run = checkpoint()
    assert "assume features made at 30 frames a second" in cli("predict", run, "a.npy")[2]
    status, _, errors = cli("predict", run, "a.npy", "--fps", 10)
    assert status == 1 and "at 10 frames a second, and the model's at 30" in errors
    assert tadkit.load(run, overrides={"dataset.default_fps": 10}).predict("a.npy", fps=10) == slow


def test_spread_features_need_the_duration(checkpoint):
    model = tadkit.load(checkpoint(dataset__feat_stride=0, dataset__default_fps=None))
    with pytest.raises(TadkitError, match="--duration"):
        model.predict("a.npy")
    assert 95 < max(event.end for event in model.predict("a.npy", duration=100)) <= 100


def test_extracted_features_bring_their_duration(checkpoint, folder, cli):
    run = checkpoint(dataset__extractor=EXTRACTOR, dataset__default_fps=None)
    model = tadkit.load(run)
    assert model.predict(extracted(folder / "new", 8)) == model.predict(FEATURES, duration=8) != model.predict(FEATURES)
    status, _, errors = cli("predict", run, *(folder / "new").iterdir())
    assert status == 0 and "assume" not in errors


@pytest.mark.parametrize("key, value", [("model", "other/model"), ("fps", 15), ("window", 8), ("stride", 2)])
def test_features_of_another_kind_are_refused_with_both_settings(checkpoint, folder, cli, key, value):
    run = checkpoint(dataset__extractor=EXTRACTOR)
    status, printed, errors = cli("predict", run, extracted(folder / "new", **{key: value}))
    assert (status, printed) == (1, "") and f"--{key} {value}" in errors and f"--{key} {EXTRACTOR[key]}" in errors


def test_another_width_stride_or_config_is_refused(model, cli):
    with pytest.raises(TadkitError, match=r"12 channels.* is 8"):
        model.predict(random_features(60, 12))
    with pytest.raises(TadkitError, match="A stride of 16 would fit"):
        model.predict(FEATURES, duration=32)
    assert "feat_stride: 4 -> 16" in cli("predict", "run", "a.npy", "--set", "dataset.feat_stride=16")[2]


def test_two_models_predict_in_one_process_whatever_devices_trained_them(folder):
    first = tadkit.load(random_checkpoint(folder / "1.pth.tar", small_config(devices=[6, 7])))
    alone = first.predict(FEATURES)
    second = tadkit.load(random_checkpoint(folder / "2.pth.tar", small_config(dataset__input_dim=5), seed=1))
    assert first.config.devices == ["cuda:0"]
    assert second.predict(FEATURES[:, :5]) not in ([], alone) and first.predict(FEATURES) == alone


@pytest.mark.parametrize("count, labels", [(1, {"action"}), (2, {"class 0", "class 1"})])
def test_a_checkpoint_without_names_or_video_scores_still_has_words_for_labels(checkpoint, folder, count, labels):
    path = checkpoint(dataset__num_classes=count, test_cfg__ext_score_file="absent.json")
    content = torch.load(path)
    torch.save({"state_dict_ema": content["state_dict_ema"]}, "theirs.pth.tar")
    (folder / "config.yaml").write_text(json.dumps(content["config"]))
    assert {event.label for event in tadkit.load("theirs.pth.tar", "config.yaml").predict("a.npy")} == labels


def test_broken_inputs_are_named_and_the_others_go_on(model, folder, cli):
    np.save("nan.npy", np.where(np.arange(60)[:, None] == 7, np.nan, FEATURES))
    np.save("turned.npy", FEATURES.T)
    np.savez("a.npz", FEATURES)
    np.save("z.npy", FEATURES[:1])
    (folder / "cut.npy").write_bytes((folder / "a.npy").read_bytes()[:300])
    (folder / "empty").mkdir()
    for name in ("film.mp4", "bad.h5"):
        (folder / name).write_text("no")
    broken = ["nan.npy", "turned.npy", "a.npz", "cut.npy", "absent.npy", "empty", "film.mp4", "bad.h5"]
    status, _, errors = cli("predict", "run", "a.npy", *broken, "z.npy", "./a.npy", "--out", "out.json")
    assert status == 1 and "no result for 8 inputs" in errors
    assert all(f"\n{name}: " in f"\n{errors}" for name in broken)
    assert list(json.loads((folder / "out.json").read_text())["results"]) == ["a", "z"]
    before = (folder / "out.json").read_bytes()
    assert cli("predict", "run", "nan.npy", "--out", "out.json")[0] == 1
    assert (folder / "out.json").read_bytes() == before


def test_the_table_and_the_files_hold_the_same_events(model, folder, cli):
    events = model.predict("a.npy", threshold=0.6)
    status, printed, _ = cli("predict", "run", "a.npy", "--threshold", 0.6)
    rows = [f"a {e.label} {e.start:.2f} {e.end:.2f} {e.score:.2f}".split() for e in events]
    assert status == 0 and [line.split() for line in printed.splitlines()[1:]] == rows != []
    for name in ("o.json", "o.CSV", "o.srt", "new/o.vtt"):
        assert cli("predict", "run", "a.npy", "--threshold", 0.6, "--out", name)[:2] == (0, "")
    stored = json.loads((folder / "o.json").read_text())["results"]["a"]
    assert [(entry["label"], *entry["segment"], entry["score"]) for entry in stored] == events
    rounded = [(event.label, round(event.start, 3), round(event.end, 3), event.score) for event in events]
    stored = csv.DictReader((folder / "o.CSV").read_text().splitlines())
    assert [(row["label"], *(float(row[key]) for key in ("start", "end", "score"))) for row in stored] == rounded
    assert all((folder / name).read_text().count("-->") == len(events) for name in ("o.srt", "new/o.vtt"))


def test_each_video_gets_its_elan_file_and_a_corrected_one_is_kept(model, folder, cli):
    (folder / "b.npy").write_bytes((folder / "a.npy").read_bytes())
    (folder / "b.avi").write_bytes(b"")
    words = ["predict", "run", "a.npy", "b.npy", "--threshold", 0.6, "--out", "o.eaf"]
    assert cli(*words)[0] == 0
    assert len(read_annotations("o.a.eaf").videos["a"].segments) == len(model.predict("a.npy", threshold=0.6))
    text = (folder / "o.b.eaf").read_text()
    assert "./b.avi" in text
    (folder / "o.b.eaf").write_text(text + " ")
    assert "o.b.eaf: it has changed" in cli(*words)[2]


def test_a_video_without_events_is_a_result(model, folder, cli):
    status, _, errors = cli("predict", "run", "a.npy", "--threshold", 1, "--out", "o.json")
    assert status == 0 and "0 events in 1 video" in errors
    assert json.loads((folder / "o.json").read_text())["results"] == {"a": []}


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--out", "o.docx"], "cannot tell the format"),
        (["--out", "b.csv"], "an input"),
        (["--out", "a.npy/o.csv"], "cannot be written"),
        (["--threshold", "50"], "from 0 to 1"),
        (["--threshold", "nan"], "from 0 to 1"),
        (["--duration", "8"], "one video"),
        (["--set", "test_cfg.sigma=1"], "nms_sigma"),
    ],
)
def test_wrong_options_are_refused_before_any_work(model, folder, cli, words, cause):
    (folder / "b.csv").write_text("broken")
    status, printed, errors = cli("predict", "run", "a.npy", "b.csv", *words)
    assert (status, printed, errors.count("\n")) == (1, "", 1) and cause in errors


@pytest.mark.parametrize(
    "name, text",
    [
        ("labels.csv", "video,start,end,label\na,1,2,x\n"),
        ("rated.csv", "video,start,end,label,confidence\na,1,2,x,3\n"),
        ("extended.csv", "video,start,end,label,score\na,1,2,x,0.5\na,3,4,x,\n"),
        ("annotations.json", '{"database": {}}'),
        ("lists.json", '{"a": []}'),
        ("film.srt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n\n"),
    ],
)
def test_only_detections_are_replaced(model, folder, cli, monkeypatch, name, text):
    (folder / name).write_text(text)
    with pytest.raises(TadkitError, match="Move it away"):
        model.predict_all("a.npy").save(name)
    monkeypatch.delattr(type(model), "run")  # the refusal comes before the work
    status, _, errors = cli("predict", "run", "a.npy", "--out", name)
    assert status == 1 and "Move it away" in errors and (folder / name).read_text() == text


@pytest.mark.parametrize("name", ["o.csv", "o.json", "o.srt", "o.vtt"])
def test_earlier_detections_are_replaced(model, folder, name):
    for threshold in (0.6, 1, 0.6):
        model.predict_all("a.npy", threshold=threshold).save(name)
        assert ("kind" in (folder / name).read_text()) == (threshold < 1)


def test_an_unknown_kind_of_file_is_not_called_a_video(model, folder, cli):
    (folder / "feats.pkl").touch()
    assert "feats.pkl: unknown kind of feature file. Use one of .npy" in cli("predict", "run", "feats.pkl")[2]


def test_what_a_folder_holds_besides_is_named(model, folder, cli):
    (folder / "new/day2").mkdir(parents=True)
    np.save("new/b.npy", FEATURES)
    np.savetxt("new/c.csv", FEATURES, delimiter=",")
    for name in ("d.pkl", ".DS_Store"):
        (folder / "new" / name).touch()
    status, _, errors = cli("predict", "run", "new")
    assert status == 0 and "in 1 video" in errors and "skipped c.csv, d.pkl, day2." in errors
