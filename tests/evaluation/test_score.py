import json
import subprocess
import sys

import pytest
from evaluation.builders import write_truth

from tadkit.evaluation import evaluate
from tadkit.evaluation.results import read_scored


@pytest.fixture
def files(tmp_path):
    rows = [("v", 0, 10, "=1+1"), ("v", 20, 30, '<b>"x"</b>'), ("w", 0, 10, "=1+1")]
    (tmp_path / "found.csv").write_text("video,start,end,label,score\nv,1,10,=1+1,0.5\nw,0,10,=1+1,0.9\nv,0,1,z,0.1\n")
    return tmp_path / "found.csv", write_truth(tmp_path / "truth.json", rows, {"w": "training"}, fps=30)


@pytest.mark.parametrize(
    ("name", "options", "key"),
    [
        ("thumos14", [], "mAP"),
        ("anet1.2", ["--tiou", "0.5:0.05:0.95"], "mAP"),
        ("anet1.2", ["--tiou", "0.5:0.05:0.95", "--clean"], "mAP_cleaned_gt"),
    ],
)
def test_published_scores(cli, shared, tmp_path, name, options, key):
    folder = shared / "data/published"
    expected = json.loads((folder / f"autoloc_{name}_expected.json").read_text())
    inputs = folder / expected["detections"], folder / expected["ground_truth"]
    status, out, _ = cli("score", *inputs, "--subset", expected["subset"], *options, "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert status == 0 and metrics["tiou"] == expected["tiou_thresholds"]
    assert [100 * value for value in metrics["mAP"]] == pytest.approx(expected[key], abs=5e-5)
    assert out.endswith(f"Average mAP: {expected[f'average_{key}']:.2f} (%)\n")
    assert metrics["protocol"]["cleaned"] == ("--clean" in options)


def test_a_small_case_by_hand(cli, files, tmp_path):
    status, out, err = cli("score", *files, "--subset", "Test", "--feat-stride", 15, "--out", tmp_path / "out")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert status == 0 and metrics["average_mAP"] == 0.5
    assert metrics["boundary_errors"] == {
        "matched": 0.5,
        "seconds": {"E_s": 1, "E_e": 0, "E_b": 0.5},
        "steps": {"E_s": 2, "E_e": 0, "E_b": 1},
    }
    assert metrics["protocol"] | {"videos": 1, "instances": 2, "subset": "test"} == metrics["protocol"]
    assert "1 videos of other subsets" in err and "not scored: z" in err and '<b>"x"</b>' in out
    assert "\n'=1+1,1,100.00" in (tmp_path / "out/metrics_classes.csv").read_text()
    assert "<b>" not in (tmp_path / "out/metrics.tex").read_text() + (tmp_path / "out/metrics.md").read_text()


def test_a_result_folder_can_be_scored_again(cli, files, tmp_path):
    cli("score", *files, "--subset", "test", "--out", tmp_path / "out")
    status, out, _ = cli("score", tmp_path / "out/detections.json", tmp_path / "out/scored_annotations.json")
    assert status == 0 and out.endswith("Average mAP: 50.00 (%)\n")


def test_inputs_are_never_replaced(cli, files, tmp_path):
    text = '{"mine": 1, "results": {"v": [{"label": "=1+1", "score": 1, "segment": [0, 10]}]}}'
    for name, expected in (("detections.json", 0), ("metrics.json", 1)):
        (tmp_path / name).write_text(text)
        assert cli("score", tmp_path / name, files[1], "--subset", "test", "--out", tmp_path)[0] == expected
        assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Choose one with --subset"),
        (["--subset", "val"], "test, training"),
        (["--subset", "test", "--fps", 3], "both"),
    ],
)
def test_bad_options(cli, files, options, message):
    status, out, err = cli("score", *files, *options)
    assert (status, out) == (1, "") and message in err


@pytest.mark.parametrize("tiou", ["0", "50", "nan", "0.5:0:0.9", "0.5:0.9", "0.9:0.1:0.5"])
def test_bad_thresholds(cli, files, tiou, capsys):
    with pytest.raises(SystemExit):
        cli("score", *files, "--tiou", tiou)
    assert "above 0 and up to 1" in capsys.readouterr().err


def test_scoring_imports_no_torch(files):
    code = "import sys; from tadkit.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "score", *files, "--subset", "test"]).returncode == 0


def score_tables(cli, folder, found, truth, *options):
    (folder / "d.csv").write_text("video,start,end,label,score\n" + found, encoding="utf-8")
    (folder / "t.csv").write_text("video,start,end,label\n" + truth, encoding="utf-8")
    return cli("score", folder / "d.csv", folder / "t.csv", *options)


@pytest.mark.parametrize(
    ("found", "truth"),
    [
        ("a.mp4,0,1,x,1\nday/b.ASF,0,1,x,1", "a.mp4,0,1,x\nb,0,1,x"),
        ("Cafe\u0301 1,0,1,x,1", "caf\xe9 1.MP4,0,1,x"),
        ("a,0,1,Class_0,1\na,2,3,class_0,1\na,0,1,sit  up,1", "a,0,1,class_0\na,2,3,class_0\na,0,1,sit up"),
        ("clip,0,1,x,1\nclip,2,3,x,1", "CLIP.mp4,0,1,x\nclip.mp4,2,3,x"),
        ("a,0,1,x,1\nA,2,3,x,1", "a,0,1,x\nA,2,3,x"),
    ],
)
def test_names_match_as_they_do_in_annotations(cli, tmp_path, found, truth):
    status, out, err = score_tables(cli, tmp_path, found, truth)
    assert (status, err) == (0, "") and out.endswith("Average mAP: 100.00 (%)\n")


def test_names_that_both_files_keep_apart_stay_apart(cli, tmp_path):
    assert "mAP: 0.00" in score_tables(cli, tmp_path, "A,0,1,x,1\na,2,3,x,1", "a,0,1,x\nA,2,3,x")[1]
    assert "would both be 'a'" in score_tables(cli, tmp_path, "1/a.mp4,0,1,x,1\n2/a.mp4,0,1,x,1", "a,0,1,x")[2]


def test_detections_take_the_column_names_of_annotations(cli, files, tmp_path):
    (tmp_path / "d.csv").write_text("recording,onset,offset,behavior,confidence\nv,0,10,=1+1,1\n")
    assert "mAP: 50.00" in cli("score", tmp_path / "d.csv", files[1], "--subset", "test")[1]


def test_ground_truth_that_is_mostly_reversed_or_outside_is_refused(cli, files, tmp_path):
    assert "mAP: 50.00" in score_tables(cli, tmp_path, "a,0,1,x,1", "a,0,1,x\na,3,2,x")[1]
    status, out, err = score_tables(cli, tmp_path, "a,0,1,x,1", "a,0,1,x\na,3,2,x\na,5,4,x")
    assert (status, out) == (1, "") and "2 of the 3 segments" in err and "swapped" in err
    frames = write_truth(tmp_path / "frames.json", [("v", 30, 300, "=1+1")], duration=20)
    assert "Times must be in seconds" in cli("score", files[0], frames)[2]


def test_a_subset_of_a_file_without_any(cli, tmp_path):
    assert "Leave out --subset" in score_tables(cli, tmp_path, "a,0,1,x,1", "a,0,1,x", "--subset", "test")[2]


@pytest.mark.parametrize("name", ["metrics.json", "detections.json"])
def test_only_an_earlier_score_is_replaced(cli, files, tmp_path, name):
    words = "score", *files, "--subset", "test", "--out", tmp_path / "out"
    assert cli(*words)[0] == cli(*words)[0] == 0
    (tmp_path / "out" / name).write_text('{"mine": 1}')
    assert cli(*words)[0] == 1 and (tmp_path / "out" / name).read_text() == '{"mine": 1}'


def test_ties_go_to_the_last_in_the_file(cli, tmp_path):
    detections = "v,0,6,x,0.9\nv,1,2,x,0.8"
    assert "mAP: 100.00" in score_tables(cli, tmp_path, detections, "v,1,2,x\nv,4,5,x", "--tiou", 0.1)[1]
    assert "mAP: 50.00" in score_tables(cli, tmp_path, detections, "v,4,5,x\nv,1,2,x", "--tiou", 0.1)[1]
    assert "mAP: 100.00" in score_tables(cli, tmp_path, "v,8,9,x,1\nv,1,2,x,1", "v,1,2,x")[1]
    assert "mAP: 50.00" in score_tables(cli, tmp_path, "v,1,2,x,1\nv,8,9,x,1", "v,1,2,x")[1]


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        (["stir", "pour"], [0, 1], "mAP: 100.00"),
        (["stir", "pour"], ["0.0", "1.0"], "mAP: 100.00"),
        (["3", "pour"], [0, 1], "mAP: 100.00"),
        (["3", "pour"], [3, "pour"], "mAP: 100.00"),
        (["1", "0"], [1, 0], "mAP: 100.00"),
        (["3", "4"], [3, 7], "mAP: 50.00"),
        (["1", "2"], [0, 1], "may be label_id numbers or names"),
    ],
)
def test_labels_that_are_numbers(cli, tmp_path, classes, labels, expected):
    instances = [{"label": name, "label_id": n, "segment": [n, n + 1]} for n, name in enumerate(classes)]
    entries = [{"label": label, "score": 1, "segment": [n, n + 1]} for n, label in enumerate(labels)]
    (tmp_path / "truth.json").write_text(json.dumps({"database": {"v": {"annotations": instances}}}))
    (tmp_path / "detections.json").write_text(json.dumps({"results": {"v": entries}}))
    status, out, err = cli("score", tmp_path / "detections.json", tmp_path / "truth.json", "--out", tmp_path)
    assert expected in out + err
    if status == 0:  # the report matches them again, from the user's own file
        assert f"mAP: {100 * evaluate(*read_scored(tmp_path), [0.5]).average_mAP:.2f}" == expected
