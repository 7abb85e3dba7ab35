import json
import os
import pickle

import numpy as np
import pytest
from evaluation.builders import make_detections, rows_of

from tadkit.errors import TadkitError
from tadkit.evaluation import fuse, read_score_file


def test_actionformers_recorded_fusion(shared):
    case = np.load(shared / "parity/fusion/case.npz")
    before, after = (
        list(
            zip(
                *(case[f"{side}/{key}"].tolist() for key in ("video-id", "t-start", "t-end", "label", "score")),
                strict=True,
            )
        )
        for side in ("in", "out")
    )
    fused = rows_of(
        fuse(make_detections(before), read_score_file(shared / "parity/fusion/cls_scores.json").scores, range(6))
    )
    assert fused == [pytest.approx(row) for row in after]


def test_small_cases_of_fusion():
    found = make_detections([("v", 0, 1, "action", 0.25)], videos=["silent", "v"])
    assert rows_of(fuse(found, {"v": np.array([0.04])}, ["a"])) == [("v", 0, 1, "a", pytest.approx(0.1))]
    assert len(fuse(found[:0], {}, ["a", "b"])) == 0
    with pytest.raises(TadkitError, match="lack v"):
        fuse(found, {"other": np.ones(2)}, ["a", "b"])
    with pytest.raises(TadkitError, match="3 video-level scores, but there are 2 classes"):
        fuse(found, {"v": np.ones(3)}, ["a", "b"])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_plain_data(tmp_path, protocol):
    values = [0.25, 0.75]
    content = {
        "list": values,
        "array": np.float32(values),
        "big": np.array(values, ">f8"),
        "scalars": list(np.float32(values)),
    }
    (tmp_path / "scores.pkl").write_bytes(pickle.dumps(content, protocol))
    assert {key: row.tolist() for key, row in read_score_file(tmp_path / "scores.pkl").scores.items()} == dict.fromkeys(
        content, values
    )


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "scores.pkl").write_bytes(pickle.dumps({"v": MakesFolder()}))
    with pytest.raises(TadkitError, match="mkdir"):
        read_score_file(tmp_path / "scores.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.pkl", pickle.dumps({"v": np.array([0.5, None])}), "array of objects"),
        ("s.pkl", pickle.dumps({"v": [0.5]})[:-4], "not a pickle"),
        ("s.json", b'{"results": {"v": [0.5]}, "class": ["a", "b"]}', "lists 2 classes, but 'v' has 1"),
        ("s.json", b'{"results": {"v": [0.5, 0.5]}, "class": ["a", "a"]}', "'a' twice"),
        ("s.json", b'{"results": {"v": [0.5]}, "classes": {"a": 0}}', "not a list of names"),
        ("s.json", b"[0.5]", "expected a mapping"),
        ("s.json", b'{"v": [0.5, -1]}', "'v' needs a list"),
        ("s.json", b'{"v": [0.5, null]}', "'v' needs a list"),
        ("s.json", b'{"v": [{"label": "a", "score": 1}]}', "'v' needs a list"),
    ],
)
def test_bad_score_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TadkitError, match=message):
        read_score_file(tmp_path / name)


def test_a_files_own_classes_are_matched_by_name(tmp_path):
    path = tmp_path / "scores.json"
    path.write_text(json.dumps({"results": {"v": [0.1, 0.2, 0.7]}, "class": ["long  JUMP", "swim", "Run"]}))
    file = read_score_file(path)
    assert file.classes_for(["Run", "(unused 1)", "Long jump"]) == ("Long jump", "swim", "Run")
    with pytest.raises(TadkitError, match=r"lacks Runs\. Did you mean 'Run'"):
        file.classes_for(["Runs", "swim"])
