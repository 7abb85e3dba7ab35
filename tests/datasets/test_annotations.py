import csv
import io
import json
import subprocess
import sys

import pytest
from annotation_samples import BORIS, SAMPLES, SEGMENTS, as_lists, write_sample
from hypothesis import given
from hypothesis import strategies as st

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.formats.annotations import write_annotations

HEADER = "video,start,end,label\n"


def read(folder, text, name="a.csv", **options):
    (folder / name).write_text(text, encoding="utf-8")
    return read_annotations(folder / name, **options)


def database(*items, **top):
    return json.dumps({**top, "database": {"cat": {"annotations": list(items)}}})


@pytest.mark.parametrize("layout", SAMPLES)
def test_every_layout_gives_the_same_table(tmp_path, layout):
    annotations = read_annotations(write_sample(tmp_path, layout), **SAMPLES[layout][1])
    assert as_lists(annotations) == SEGMENTS
    write_annotations(tmp_path / "out/again.json", annotations)
    again = read_annotations(tmp_path / "out/again.json")
    assert (as_lists(again), again.classes) == (SEGMENTS, annotations.classes)


def test_facts_about_videos(tmp_path):
    def cat(layout):
        video = read_annotations(write_sample(tmp_path / layout, layout)).videos["cat"]
        return video.subset, video.duration, video.fps

    assert cat("activitynet") == ("training", 70, None)
    assert cat("opentad") == ("training", 70, 25)
    assert cat("charades") == ("train", 70, None)
    assert cat("thumos") == ("val", None, None)


def test_order_of_classes(tmp_path):
    items = [{"label": name, "label_id": n, "segment": [0, 1]} for name, n in (("a", 2), ("z", 0))]
    assert read(tmp_path, database(*items), "a.json").classes == ("z", "(unused 1)", "a")
    items = [{"label": name, "segment": [0, 1]} for name in ("z", "Ambiguous", "a")]
    assert read(tmp_path, database(*items), "a.json").classes == ("a", "z")
    (tmp_path / "category_idx.txt").write_text("z\nm\na\n")
    assert read(tmp_path, database(*items), "a.json").classes == ("z", "m", "a")


def test_a_row_with_only_a_video_is_background_and_names_stay_text(tmp_path):
    assert as_lists(read(tmp_path, HEADER + "007,,,\nNA\n1e3,1,2,None\n")) == {
        "007": [],
        "NA": [],
        "1e3": [(1, 2, "None")],
    }


def test_a_boris_event_that_spans_two_files_is_cut(tmp_path):
    annotations = as_lists(read(tmp_path, BORIS.replace("62.000,64.500", "68.000,71.000")))
    assert (annotations["cat"][1], annotations["dog"][0]) == ((68, 70, "rear"), (0, 1, "rear"))


@pytest.mark.parametrize(
    ("separator", "cells", "seconds"),
    [
        (";", ["1,234", "2"], [1.234, 2]),
        (";", ["1.234", "1.300,5"], [1234, 1300.5]),
        (";", ["1.234", "2.5"], [1.234, 2.5]),
        ("\t", ["1,234", "1,300.5"], [1234, 1300.5]),
        ("\t", ["0,125", "1,234"], [0.125, 1.234]),
        (",", ['"1,5"', "1 234"], [1.5, 1234]),
        (",", ["90:00", "1:30:00.25"], [5400, 5400.25]),
    ],
)
def test_spellings_of_times(tmp_path, separator, cells, seconds):
    text = HEADER.replace(",", separator) + separator.join(["cat", *cells, "x"])
    assert as_lists(read(tmp_path, text)) == {"cat": [(*seconds, "x")]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", HEADER, "lists no video"),
        ("a.csv", "cat,1,2,x\n", "found no header"),
        ("a.csv", "video,start_frame,end,label\ncat,1,2,x\n", "lacks the column 'start'"),
        ("a.csv", "video,start,end,end,label\n", "two columns are called 'end'"),
        ("a.csv", HEADER + "cat,1,5,2,5,x\n", "line 2: has 6 cells"),
        ("a.csv", HEADER + 'cat,1,"1,234",x\n', "line 2: end is '1,234', which may mean 1.234 or 1234"),
        ("a.csv", HEADER + "\ncat,1,nan,x\n", "line 3: end is 'nan'"),
        ("a.csv", HEADER + "cat,1,00:00:01:12,x\n", "hh:mm:ss.f"),
        ("a.csv", HEADER + "cat,1,,x\n", "line 2: the end is empty"),
        ("a.csv", HEADER + "cat,1,2,\n", "the label is empty"),
        ("a.csv", HEADER + ",1,2,x\n", "name is empty"),
        ("a.csv", HEADER + 'cat,1,2,"x\ndog,1,2,y\n', "Check the quotes"),
        ("a.csv", HEADER + "a/cat.mp4,1,2,x\nb/cat.mp4,1,2,x\n", "two videos are called 'cat'"),
        ("a.csv", "video,start,end,label,subset\nc,1,2,x,train\nc,3,4,x,test\n", "both train and test"),
        ("a.tsv", SAMPLES["old boris"][0]["a.tsv"].replace("o2", "o1"), "several media files"),
        ("a.csv", SAMPLES["epic"][0]["EPIC_100_train.csv"], "--label-column verb"),
        ("a.json", SAMPLES["label studio"][0]["a.json"], "--label-fps"),
        ("a.json", '{"results": {}}', "no key 'database'"),
        ("a.json", database(format_version=3), "Upgrade tadkit"),
        ("a.json", database({"label": "x"}), "video 'cat': 'segment' is missing"),
        ("a.json", database({"label": "x", "segment": "12"}), r"must be \[start, end\]"),
        ("a.json", database({"label": "x", "segment": [0, float("nan")]}), "the end must be a number"),
        ("a.json", database({"label": "\ud800", "segment": [0, 1]}), "broken Unicode"),
        ("a.json", database({"label": "x", "label_id": 10**9, "segment": [0, 1]}), "label_id"),
        ("a.json", database(*({"label": "x", "label_id": n, "segment": [0, 1]} for n in (0, 1))), "both the ids"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT/>', "DOCTYPE"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, text, message):
    with pytest.raises(TadkitError, match=message) as caught:
        read(tmp_path, text, name)
    assert str(caught.value).startswith(str(tmp_path / name))


_names = st.text("abcé猫 ,;\"'|=0", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)
_names = _names.filter(lambda text: not text.lstrip("' ").startswith("="))  # an apostrophe before it is a guard
_times = st.integers(0, 10**7).map(lambda hundredths: hundredths / 100)


@given(
    rows=st.lists(st.tuples(_names, _times, _times, _names), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    style=st.sampled_from(["point", "comma", "clock"]),
    order=st.permutations(range(4)),
    title=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path_factory, rows, separator, style, order, title, ending):
    def spelt(time):
        if style == "clock":
            return f"{time // 3600:02.0f}:{time // 60 % 60:02.0f}:{time % 60:05.2f}"
        return str(time).replace(".", "," if style == "comma" else ".")

    stream, expected = io.StringIO(), {}
    writer = csv.writer(stream, delimiter=separator, lineterminator=ending)
    writer.writerows([["Season 1, final"], []] * title + [[["Video", "Start", "End", "Label"][n] for n in order]])
    for video, start, end, label in rows:
        writer.writerow([[video, spelt(start), spelt(end), label][n] for n in order])
        expected.setdefault(video, []).append((start, end, label))
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(stream.getvalue().encode())
    assert as_lists(read_annotations(path)) == expected


def test_the_official_thumos_files_agree_with_actionformers(shared):
    text, converted = (
        {(video, *item) for video, items in as_lists(read_annotations(path)).items() for item in items}
        for path in (shared / "data/annotations/thumos14_txt", shared / "data/annotations/thumos14.json")
    )
    assert text == converted
    annotations = read_annotations(shared / "data/annotations/thumos14_txt")
    assert [len(annotations.select([name]).videos) for name in ("validation", "test")] == [200, 212]


def test_reading_needs_no_torch():
    code = "import sys, tadkit.datasets; sys.exit(bool({'torch', 'pandas', 'h5py'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
