"""What BORIS, ELAN, Label Studio and VIA can say beyond a list of segments."""

import gzip
import json
import math

import pympi
import pytest
from annotation_samples import BORIS, SAMPLES, SEGMENTS, as_lists, boris_project, observation, timeline

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError

PEN = {"v/pen.mp4": 60}
GROOM = [(2, "m1", "groom"), (6, "m1", "groom")]


def test_boris_pairs_states_by_subject_and_modifier(read):
    events = [(1, "m1", "groom", "face|None"), (2, "m2", "groom"), (3, "m1", "groom", "tail|fast")]
    events += [(4, "m1", "groom", "face|None"), (5, "m2", "groom"), (6, "m1", "groom", "tail|fast")]
    project = boris_project(o=observation(PEN, *events, independent_variables={"Cage": "C7"}))
    assert read("a.boris", project, label_column="Subject+Behavior+Modifiers", split_by="cage") == {
        "pen": [(1, 4, "m1 groom face"), (2, 5, "m2 groom"), (3, 6, "m1 groom tail fast")]
    }
    assert read.annotations.videos["pen"].group == "c7"
    assert read("a.boris", project, label_column="Modifier #2") == {"pen": [(3, 6, "fast")]}
    with pytest.raises(TadkitError, match=r"no column or variable 'Subjct'.*subject"):
        read("a.boris", project, label_column="Subjct")


def test_points_get_a_length_or_are_counted(read, caplog):
    project = boris_project(o=observation(PEN, (0.1, "", "bite"), *GROOM, (9, "", "bite")))
    assert read("a.boris", project) == {"pen": [(2, 6, "groom")]}
    assert "point events (--point-length SECONDS makes segments of them): 2" in caplog.text
    assert read("a.boris", project, point_length=1) == {"pen": [(0, 0.6, "bite"), (2, 6, "groom"), (8.5, 9.5, "bite")]}
    assert (8.5, 9.5, "bite") in read("a.csv", BORIS, point_length=1)["cat"]
    for table in ("video,time,label\na,3,x", "video,start,end,label\na,3,3,x", "video,start,end,label\na,3,,x"):
        assert read("a.csv", table, point_length=2) == {"a": [(2, 4, "x")]}


def test_boris_counts_what_it_cannot_use(read, caplog):
    project = boris_project(
        good=observation(PEN, *GROOM, (7, "", "removed")),
        odd=observation({"b.mp4": 9}, *GROOM, (8, "m1", "groom")),
        live={"type": "LIVE", "file": [], "events": [[1, "", "bite", "", ""]]},
        empty=observation({"c.mp4": 9}),
    )
    assert read("a.boris", project) == {"pen": [(2, 6, "groom")]}
    for phrase in ("'odd' is not used", "without a media file", "without events: 1", "not in the ethogram: 1"):
        assert phrase in caplog.text


def test_boris_clock_of_creation_dates(read):
    entry = observation({"a.mp4": 60, "b.mp4": 60}, (1.7e9 + 3602, "", "rear"), (1.7e9 + 3606, "", "rear"))
    entry["media_creation_date_as_offset"] = True
    entry["media_info"]["media_creation_time"] = {"a.mp4": 1.7e9, "b.mp4": 1.7e9 + 3600}
    assert read("a.boris", boris_project(o=entry)) == {"a": [], "b": [(2, 6, "rear")]}


def test_a_boris_interval_is_a_labelled_span(read):
    entry = observation({"a.mp4": 60, "b.mp4": 60}, (172, "", "rear"), (175, "", "rear"))
    entry |= {"time offset": 100, "observation time interval": [70, 0]}
    assert read("a.boris", boris_project(o=entry)) == {"b": [(12, 15, "rear")]}
    assert read.annotations.videos["b"].labelled.tolist() == [[10, math.inf]]


def test_a_project_is_read_packed_or_under_any_name(read, tmp_path):
    text = SAMPLES["boris project"][0]["a.boris"]
    (tmp_path / "a.boris.gz").write_bytes(gzip.compress(text.encode()))
    assert as_lists(read_annotations(tmp_path / "a.boris.gz")) == read("a.bak", text) == SEGMENTS


def test_the_older_tabular_export_has_its_offset_above_the_header(read):
    text = (
        "Observation id,o\nPlayer #1,a.mp4\nPlayer #1,b.mp4\nTime offset (s),10\nTime,Media file path,Behavior,Status\n"
    )
    text += "12,a.mp4,x,START\n15,a.mp4,x,STOP\n"
    assert read("a.csv", text) == {"a": [(2, 5, "x")]}
    with pytest.raises(TadkitError, match="several media files"):
        read("a.csv", text.replace(",a.mp4,x", ",b.mp4,x"))


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.boris", b'{"a": 1}'), ("a.boris", b"a,b"), ("a.numbers", b"PK\xff"), ("a.pfsx", b"<a/>"), ("a.srt", b"1\nHi")],
)
def test_no_advice_damages_a_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TadkitError) as caught:
        read_annotations(tmp_path / name)
    assert "first row" not in str(caught.value) and "with the encoding" not in str(caught.value)


@pytest.fixture
def talk(tmp_path):
    """Written by pympi."""
    eaf = pympi.Eaf()
    eaf.add_linked_file("file:///v/talk.mp4", mimetype="video/mp4")
    eaf.add_linguistic_type("child", "Symbolic_Association", timealignable=False)
    for tier, start, end in (("head", 1000, 2000), ("arms", 1500, 3000)):
        eaf.add_tier(tier)
        eaf.add_annotation(tier, start, end, "moving")
    eaf.add_tier("kind", "child", parent="arms")
    eaf.add_ref_annotation("kind", "arms", 2000, "wave")
    eaf.to_file(str(tmp_path / "talk.eaf"))
    return (tmp_path / "talk.eaf").read_text()


def test_elan_tiers(read, talk, caplog):
    assert read("a.eaf", talk) == {"talk": [(1, 2, "moving"), (1.5, 3, "moving")]}
    assert "the tier 'kind', which depends on another" in caplog.text and "arms, head have the same" in caplog.text
    assert read("a.eaf", talk, label_column="Kind,h*") == {"talk": [(1, 2, "moving"), (1.5, 3, "wave")]}
    assert read("a.eaf", talk, label_column="head+arms") == {"talk": [(1, 2, "head moving"), (1.5, 3, "arms moving")]}
    assert read("a.eaf", talk, coder="arms") == {"talk": [(1.5, 3, "moving")]}
    with pytest.raises(TadkitError, match=r"no tier 'legs'\. It has: .*head, arms"):
        read("a.eaf", talk, label_column="legs")


def test_elan_annotators_are_coders_where_they_label_the_same(read, talk):
    for tier, name in (("head", "Ann"), ("arms", "Bo")):
        talk = talk.replace(f'TIER_ID="{tier}"', f'TIER_ID="{tier}" ANNOTATOR="{name}"')
    with pytest.raises(TadkitError, match="annotator 'Ann' and annotator 'Bo'"):
        read("a.eaf", talk)
    assert read("a.eaf", talk, coder="ann") == {"talk": [(1, 2, "moving")]}
    assert len(read("a.eaf", talk.replace("moving", "nodding", 1))["talk"]) == 2


def test_label_studio_rates_and_annotators(read):
    passes = [timeline((11, 20, "x")) | {"completed_by": 1}, timeline((21, 30, "x")) | {"completed_by": {"id": 11}}]
    tasks = [{"data": {"video": "a.mp4", "fps": 10}, "annotations": passes}]
    with pytest.raises(TadkitError, match="annotator '1' and annotator '11'"):
        read("1.json", tasks)
    assert read("1.json", tasks, coder="1", label_fps=24) == {"a": [(1, 2, "x")]}
    passes[1]["ground_truth"] = True
    assert read("1.json", tasks) == read("1.json", tasks[0]) == {"a": [(2, 3, "x")]}


def test_label_studios_unconfirmed_predictions_are_no_labels(read):
    task = {"data": {"video": "a.mp4"}, "annotations": [], "predictions": [timeline((1, 2, "x"))]}
    with pytest.raises(TadkitError, match="not labelled yet"):
        read("a.json", [task], label_fps=1)


def test_via_timelines(read):
    project = json.loads(SAMPLES["via"][0]["a.json"])
    project["metadata"]["1_a"]["av"] = {"1": "_DEFAULT"}
    project["metadata"]["1_b"]["av"] = {"1": "0,1"}
    project["metadata"]["2_a"]["av"] = {"1": "sniff, long", "2": "left"}
    assert read("a.json", project)["cat"] == [(1.5, 4, "Activity"), (62, 64.5, "groom"), (62, 64.5, "sleep")]
    assert read("a.json", project, label_column="activity+temporal-segments")["dog"] == [(0, 2.5, "sniff, long left")]
