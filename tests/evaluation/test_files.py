import csv
import io
import json

import pytest
from evaluation.builders import make_detections, rows_of
from hypothesis import given
from hypothesis import strategies as st

from tadkit.errors import TadkitError
from tadkit.evaluation import read_detections, write_detections
from tadkit.formats.text_tables import TextTable

TRICKY = ['<b>"x"</b>', "=1+1", "'=1+1", "-abc", "@sum", "a,b;c", "it's", "'", "007", "NA", "跳 é"]
names = st.sampled_from(TRICKY) | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5)
times = st.floats(-10, 1e6)
rows = st.tuples(names, times, times, names, st.floats(-1, 1)).map(lambda r: (r[0], *sorted(r[1:3]), *r[3:]))


@pytest.mark.parametrize("suffix", [".json", ".csv"])
@given(st.lists(rows, max_size=6))
def test_detections_read_back(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"found{suffix}"
    write_detections(path, make_detections(rows))
    again = rows_of(read_detections(path))
    if suffix == ".json":
        assert sorted(again) == sorted(rows)
        return
    for (video, start, end, *rest), row in zip(again, rows, strict=True):
        assert (video, *rest) == (row[0], *row[3:]) and start < end
        assert (start, end) == (round(start, 3), round(end, 3))
        assert abs(start - row[1]) < 0.00051 and abs(end - row[2]) < 0.00151


def test_json_is_activitynets_and_keeps_silent_videos(tmp_path):
    write_detections(tmp_path / "d.json", make_detections([("v", 1, 2.5, "a", 0.5)], videos=["silent", "v"]))
    content = json.loads((tmp_path / "d.json").read_text())
    assert {"version", "external_data"} < content.keys()
    assert content["results"] == {"silent": [], "v": [{"label": "a", "score": 0.5, "segment": [1, 2.5]}]}


def test_csv_holds_no_formula(tmp_path):
    write_detections(tmp_path / "d.csv", make_detections([("-id", 1, 2, "=1+1", -0.5)]))
    assert (tmp_path / "d.csv").read_text() == "video,start,end,label,score\n'-id,1.0,2.0,'=1+1,-0.5\n"


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "d.CSV").write_text("\ufeffMy run\n\nScore;Video-ID;T-Start;T-End;Label\n0,5; v ;1,5;01:02,5;a\n;;;;\n")
    assert rows_of(read_detections(tmp_path / "d.CSV")) == [("v", 1.5, 62.5, "a", 0.5)]


def test_subtitles(tmp_path):
    found = make_detections([("v", 3599.9996, 3661.5, "<b>x</b>\n\n-->", 0.5), ("v", 0, 1.25, "pour", 0.987)])
    write_detections(tmp_path / "v.srt", found)
    write_detections(tmp_path / "v.vtt", found)
    assert (tmp_path / "v.vtt").read_text() == (
        "WEBVTT\n\n1\n00:00:00.000 --> 00:00:01.250\npour (0.99)\n\n"
        "2\n01:00:00.000 --> 01:01:01.500\n&lt;b&gt;x&lt;/b&gt; --&gt; (0.50)\n\n"
    )
    assert (tmp_path / "v.srt").read_text() == (
        "1\n00:00:00,000 --> 00:00:01,250\npour (0.99)\n\n"
        "2\n01:00:00,000 --> 01:01:01,500\n\u2039b\u203ax\u2039/b\u203a --\u203a (0.50)\n\n"
    )


@pytest.mark.parametrize(("name", "message"), [("v.srt", "one video, not 2"), ("v.xlsx", "End it with .json, .csv")])
def test_what_cannot_be_written(tmp_path, name, message):
    with pytest.raises(TadkitError, match=message):
        write_detections(tmp_path / name, make_detections([], videos=["a", "b"]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"segment": [2, 1]},
        {"segment": [1]},
        {"segment": "12"},
        {"segment": [1, None]},
        {"segment": [1, 10**400]},
        {"score": float("nan")},
        {"score": True},
        {"score": "high"},
        {"label": None},
        {"label": ""},
    ],
)
def test_a_bad_json_entry_is_located(tmp_path, change):
    good = {"label": "a", "score": "0.5", "segment": ["1", 2]}
    (tmp_path / "d.json").write_text(json.dumps({"results": {"u": [good], "v": [good, good | change]}}))
    with pytest.raises(TadkitError, match=r"d\.json, video 'v', detection 2: "):
        read_detections(tmp_path / "d.json")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.json", '{"database": {}}', "look like annotations"),
        ("d.json", '{"format_version": 2, "results": {}}', "format version 2"),
        ("d.json", "[]", "expected a JSON object"),
        ("d.csv", "video,start,end,label\nv,1,2,a\n", "lacks the column 'score'"),
        ("d.csv", "video,start,end,label,score\nv,1,2,a,1\nv,5,2,a,1\n", "line 3: it ends"),
        ("d.csv", "video,start,end,label,score\nv,1,2,,1\n", "line 2: label is empty"),
        ("d.npy", "x", "read from .json"),
        ("d.pkl", "x", "not a pickle"),
    ],
)
def test_bad_detection_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(TadkitError, match=message):
        read_detections(tmp_path / name)


def test_cells_stay_text_in_every_kind_of_table():
    table = TextTable(
        "50% & more", ["Class", "Gain"], [['<b>"x"</b>', "-1.5"], ["=1+1", "+2"], ["[a]|b_c\n\\d\x1b", "-1+1"]]
    )
    cells = list(csv.reader(io.StringIO(table.csv())))
    assert cells[1:] == [['<b>"x"</b>', "-1.5"], ["'=1+1", "+2"], ["[a]|b_c\n\\d\x1b", "'-1+1"]]
    assert r'\<b\>"x"\</b\>' in table.markdown() and r"| \[a\]\|b_c \\d " in table.markdown()
    assert r"\caption{50\% \& more}" in table.latex()
    assert (
        r"\textless{}b\textgreater{}\texttt{\char34}x\texttt{\char34}\textless{}/b\textgreater{} & -1.5 \\"
        in table.latex()
    )
    assert r"{[}a]\textbar{}b\_c \textbackslash{}d  & -1+1 \\" in table.latex()
    assert "\x1b" not in table.text() and len(table.text().splitlines()) == 5
