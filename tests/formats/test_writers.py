"""Each file of events reads back, with tadkit and with another parser."""

import json
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pympi
import pytest
from annotation_samples import as_lists
from hypothesis import given, settings
from hypothesis import strategies as st

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.formats.detections import read_detections
from tadkit.formats.events import ENDINGS, Media, event_files, event_paths
from tadkit.ownership import write_outputs
from tadkit.structures import Detections

CLASSES = ("=1+1", '<b a="&">猫', "x", "x (2)")
IDS = ("cage #1", "Zoë 50%")
ROWS = [(0, 1, 5, 2), (0, 2, 3, 2), (0, 5, 6.0004, 2), (0, 7.0001, 7.0002, 0), (1, 0, 1.2345678, 1), (1, 2, 3, 3)]
EVENTS = {
    IDS[0]: [(1, 5, "x"), (2, 3, "x"), (5, 6, "x"), (7, 7.001, "=1+1")],
    IDS[1]: [(0, 1.235, CLASSES[1]), (2, 3, "x (2)")],
}


def write(folder, ending, rows=ROWS, fps=1000):
    videos, starts, ends, labels = np.array(rows, float).reshape(-1, 4).T
    bounds, scores = np.column_stack([starts, ends]), np.full(len(rows), 0.5)
    detections = Detections(IDS, CLASSES, videos.astype(int), bounds, scores, labels.astype(int))
    media = {IDS[0]: Media(folder / "my films" / f"{IDS[0]}.mov", 60.0, fps), IDS[1]: Media(fps=fps)}
    files = event_files(folder / f"events{ending}", detections, media)
    assert list(files) == event_paths(folder / f"events{ending}", IDS)
    write_outputs(files)
    return list(files)


def read_back(folder):
    return {video: sorted(rows) for video, rows in as_lists(read_annotations(folder)).items() if rows}


@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".eaf", ".boris", ".labelstudio.json"])
def test_events_read_back(tmp_path, ending):
    write(tmp_path, ending)
    assert read_back(tmp_path) == EVENTS


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_same_events_give_the_same_files_and_none_are_fine(tmp_path, ending):
    first, second = ([path.read_bytes() for path in write(tmp_path, ending, [])] for _ in range(2))
    assert first == second


@settings(max_examples=15)
@given(
    rows=st.lists(st.tuples(st.integers(0, 1), st.integers(0, 6), st.integers(1, 3), st.integers(1, 2)), min_size=1),
    ending=st.sampled_from([".eaf", ".boris", ".labelstudio.json"]),
)
def test_events_may_overlap_touch_and_repeat(tmp_path_factory, rows, ending):
    folder, expected = tmp_path_factory.mktemp("events"), {}
    write(folder, ending, [(video, start, start + length, n) for video, start, length, n in rows], fps=25)
    for video, start, length, n in sorted(rows):
        expected.setdefault(IDS[video], []).append((start, start + length, CLASSES[n]))
    assert read_back(folder) == expected


def test_pympi_reads_the_elan_files(tmp_path):
    for video, path in zip(IDS, write(tmp_path, ".eaf"), strict=True):
        eaf = pympi.Eaf(str(path))
        tiers = [sorted(eaf.get_annotation_data_for_tier(name)) for name in eaf.get_tier_names()]
        assert sorted((a / 1000, b / 1000, label) for tier in tiers for a, b, label in tier) == EVENTS[video]
        assert all(first[1] <= second[0] for tier in tiers for first, second in pairwise(tier))
        assert video in unquote(eaf.get_linked_files()[0]["RELATIVE_MEDIA_URL"])


def test_openpyxl_finds_text_numbers_and_the_link(tmp_path):
    (path,) = write(tmp_path, ".xlsx")
    book = openpyxl.load_workbook(path)
    assert [(cell.value, cell.data_type) for cell in book["events"][5][2:4]] == [(7.001, "n"), ("=1+1", "s")]
    assert book["videos"]["D2"].hyperlink.target.replace("\\", "/").endswith("/my%20films/cage%20%231.mov")
    assert read_detections(path).scores.tolist() == [0.5] * len(ROWS)


def test_label_studios_tasks_fit_their_config(tmp_path):
    tasks, config = write(tmp_path, ".labelstudio.json", fps=25)
    view, task = ElementTree.parse(config).getroot(), json.loads(tasks.read_text())[0]
    assert tuple(label.get("value") for label in view.iter("Label")) == CLASSES
    assert task["data"] == {"video": f"/data/local-files/?d={tmp_path.name}/my%20films/cage%20%231.mov", "fps": 25}
    ranges = [result["value"]["ranges"] for result in task["predictions"][0]["result"]]
    assert (ranges[0], ranges[-1]) == ([{"start": 26, "end": 125}], [{"start": 176, "end": 176}])


def test_predictions_beside_labels_are_read_only_once_they_were_corrected(tmp_path):
    (tmp_path / "labels.csv").write_text("video,start,end,label\nold,1,2,x\n")
    first, _ = write(tmp_path, ".eaf")
    assert list(read_back(tmp_path)) == ["old"]
    first.write_text(first.read_text().replace('"5000"', '"4000"', 1))
    assert sorted(read_back(tmp_path)) == [IDS[0], "old"]


def test_names_of_files():
    assert event_paths(Path("a.eaf"), ["x"]) == [Path("a.eaf")]
    assert event_paths(Path("a.srt"), ["x", "../y"]) == [Path("a.x.srt"), Path("a..._y.srt")]
    for name, message in (("a.eaf", "both 'x' and 'X'"), ("a.doc", "cannot tell the format")):
        with pytest.raises(TadkitError, match=message):
            event_paths(Path(name), ["x", "X"])
