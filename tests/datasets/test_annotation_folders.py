"""Several annotation files as one set: which are read, and when their labels and segments are the same."""

import json
import logging

import numpy as np
import pytest
from annotation_samples import SAMPLES, SEGMENTS, as_lists, eaf, write_sample

from tadkit.config.dataset import DatasetConfig
from tadkit.datasets import read_annotations
from tadkit.datasets.classes import as_configured, output_classes
from tadkit.errors import TadkitError
from tadkit.formats.detections import write_detections
from tadkit.structures import Detections

HEADER = "video,start,end,label\n"
COMPANIONS = {
    "README.txt": "Labelled in 2024 by Zoë.\nColumns: see below\n".encode("latin-1"),
    "detclasslist.txt": b"7 BaseballPitch\n9 BasketballDunk\n",
    "subjects.csv": b"video,subject,age\ncat,s1,3\n",
    "videos.csv": b"video,fps,duration\ncat,30,120\ndog,30,200\n",
    "signal.csv": b"x,y,z,w\n1,2,3,4\n5,6,7,8\n",
    "classes.json": b'["groom", "rear"]',
    "detections.json": b'{"results": {"cat": []}}',
    "events.csv": b"video,start,end,label,score\r\ncat,7,8,groom,0.75\r\n",
    "labels.numbers": b"PK",
    "cat.mp4": b"",
}


@pytest.fixture
def read(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tadkit"), "propagate", True)
    caplog.set_level(logging.INFO, "tadkit")

    def run(files, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_annotations(tmp_path, **options)

    return run


def database(video, *labels):
    items = [{"label": label, "label_id": n, "segment": [k, k + 1]} for k, (label, n) in enumerate(labels)]
    return json.dumps({"database": {video: {"annotations": items}}})


def test_files_are_read_whatever_their_names(read):
    files = {
        "dance_classes_2.csv": HEADER + "a,1,2,x\n",
        "licence_test.csv": HEADER + "b,1,2,x\n",
        "readme.tsv": (HEADER + "c,1,2,x\n").replace(",", "\t"),
        "classes.eaf": eaf("d.mp4", [(1, 2, "x")]),
    }
    assert as_lists(read(files)) == {video: [(1, 2, "x")] for video in "abcd"}


@pytest.mark.parametrize("layout", SAMPLES)
def test_other_files_are_skipped_and_named(read, tmp_path, caplog, layout):
    write_sample(tmp_path, layout)
    assert as_lists(read(COMPANIONS | {"._a.csv": b"\0\5"}, **SAMPLES[layout][1])) == SEGMENTS
    assert [name for name in COMPANIONS if name not in caplog.text] == []


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", "video,strat,end,label\n"),
        ("b.csv", "b,1,2,x\n"),
        ("b.csv", "Datei;Anfang;Ende;Verhalten\nb;1,5;2;x\n"),
        ("b.csv", HEADER + "b,1,two,x\n"),
        ("b.csv", ""),
        ("b.csv", bytes(range(128, 256))),
        ("b.txt", (HEADER + "b,1,2,x\n").encode("utf-16")),
        ("x_val.txt", "b 1.0\nb 2.0 3.0\nb 4.0 5.0\n"),
        ("b.json", '{"database": {"b"'),
        ("b.eaf", "<ANNOTATION_DOC"),
    ],
)
def test_a_damaged_file_is_an_error(read, name, content):
    with pytest.raises(TadkitError, match=name):
        read({"a.csv": HEADER + "a,1,2,x\n", name: content})


def test_predictions_are_read_when_they_are_alone_or_were_added_to(read):
    assert as_lists(read({"events.csv": COMPANIONS["events.csv"]})) == {"cat": [(7, 8, "groom")]}
    corrected = COMPANIONS["events.csv"] + b"cat,9,10,rear,\r\n"
    assert as_lists(read({"corrected.csv": corrected})) == {"cat": [(7, 8, "groom"), (9, 10, "rear")]}


@pytest.mark.parametrize("layout", ["activitynet", "elan", "tsv", "via"])
def test_the_same_annotations_in_two_formats_count_once(read, tmp_path, caplog, layout):
    write_sample(tmp_path, layout)
    assert as_lists(read({"z.csv": SAMPLES["csv"][0]["a.csv"].replace("1.5", "1.502")})) == SEGMENTS
    assert "segments of z.csv that repeat" in caplog.text


@pytest.mark.parametrize("change", [("64.5", "66"), ("cat,62,64.5,rear\n", ""), ("0,2.5", "9,12")])
def test_two_versions_of_the_annotations_are_refused(read, change):
    table = SAMPLES["csv"][0]["a.csv"]
    with pytest.raises(TadkitError, match=r"b\.csv: repeats segments of .*a\.csv, but the two differ"):
        read({"a.csv": table, "b.csv": table.replace(*change)})


def test_spellings_of_a_label_are_one_class_across_files_and_layouts(read):
    files = {
        "a.csv": HEADER + "a,1,2,self grooming\na,3,4,self grooming\n",
        "b.eaf": eaf("b.mp4", [(1, 2, "Self  Grooming")]),
        "SELF GROOMING.txt": "c 1 2\n",
    }
    assert read(files).classes == ("self grooming",)
    annotations = read({"d.json": database("d", ("rear", 0), ("Self grooming", 1))})
    assert annotations.classes == ("rear", "Self grooming")
    assert [annotations.videos[video].segments.labels.tolist() for video in "abc"] == [[1, 1], [1], [1]]


def test_ids_tell_spellings_apart_only_within_a_file(read, tmp_path):
    assert read({"a.json": database("a", ("Run", 0), ("run", 1))}).classes == ("Run", "run")
    assert read({"a.json": database("a", ("Run", 0)), "b.json": database("b", ("run", 0))}).classes == ("Run",)
    with pytest.raises(TadkitError, match=r"has the id 1, but the id 0 in a\.json"):
        read({"b.json": database("b", ("run", 1))})


@pytest.mark.parametrize(
    ("count", "classes", "labels"),
    [
        (2, None, ["run", "run", "sit", "run"]),
        (2, ["SIT", "RUN"], ["RUN", "RUN", "SIT", "RUN"]),
        (3, None, ["run", "run", "sit", "Run"]),
        (3, ["run", "sit", "Run"], ["run", "run", "sit", "Run"]),
    ],
)
def test_a_config_decides_the_spelling_and_may_keep_two(read, count, classes, labels):
    annotations = read({"a.json": database("a", *((name, None) for name in ("run", "run", "sit", "Run")))})
    settings = DatasetConfig(json_file="", feat_folder="", num_classes=count, classes=classes)
    assert [label for _, _, label in as_lists(as_configured(annotations, settings))["a"]] == labels
    assert list(output_classes(annotations, settings)) == (classes or sorted(set(labels)))


def test_predictions_read_back_with_the_names_that_they_had(tmp_path):
    names, rows = ("-1", "=x", "+a", "@b", "'-2", "'tis"), np.arange(6)
    write_detections(tmp_path / "a.csv", Detections(names, names, rows, np.tile([1.0, 2], (6, 1)), rows / 6, rows))
    assert as_lists(read_annotations(tmp_path / "a.csv")) == {name: [(1, 2, name)] for name in names}
