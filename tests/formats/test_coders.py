import pytest
from annotation_samples import as_lists, boris_project, eaf, observation

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.evaluation import score_files
from tadkit.evaluation.summaries import agreement

TABLE = """video,start,end,label,rater
a,0,10,x,Ann
a,20,30,x,Ann
a,40,50,y,Ann
a,0,6,x,Bo
a,20,30,x,Bo
b,1,2,x,Bo
"""


def test_one_coder_is_chosen_and_the_other_fills_in(read, caplog):
    with pytest.raises(TadkitError, match=r"coder 'Ann' and coder 'Bo'.*--coder NAME"):
        read("a.csv", TABLE)
    assert read("a.csv", TABLE, coder="ann") == {"a": [(0, 10, "x"), (20, 30, "x"), (40, 50, "y")], "b": [(1, 2, "x")]}
    assert "segments of other coders: 2" in caplog.text
    assert len(read("a.csv", TABLE, coder=["Bo", "Ann"])["a"]) == 2
    assert len(read("a.csv", TABLE, coder="all")["a"]) == 5
    with pytest.raises(TadkitError, match=r"no coder 'Cy'\. Choose from Ann, Bo"):
        read("a.csv", TABLE, coder="Cy")


def test_a_word_chooses_among_observations(read):
    observations = {
        f"{video}_{coder}": observation({f"{video}.mp4": 9}, (start, "", "rear"), (8, "", "rear"))
        for video in "ab"
        for coder, start in (("JK", 1), ("JKL", 2))
    }
    assert read("a.boris", boris_project(**observations), coder="jk") == {video: [(1, 8, "rear")] for video in "ab"}


def test_two_files_for_one_video(tmp_path, read, caplog):
    (tmp_path / "a_ann.eaf").write_text(eaf("a.mp4", [(1, 4, "x")]))
    (tmp_path / "a_bo.eaf").write_text(eaf("a.mp4", [(1.4, 5, "x")]))
    with pytest.raises(TadkitError, match="labelled twice"):
        read_annotations(tmp_path)
    assert as_lists(read_annotations(tmp_path, coder="bo")) == {"a": [(1.4, 5, "x")]}
    (tmp_path / "a_bo.eaf").write_text(eaf("a.mp4", [(11, 15, "x")]))
    assert len(read_annotations(tmp_path).videos["a"].segments) == 2 and "joined what several" in caplog.text


def test_score_compares_two_coders(tmp_path, cli):
    (path := tmp_path / "a.csv").write_text(TABLE)
    results = score_files(path, path, first_coder="Ann", coder="Bo", tiou=[0.5, 0.7])
    assert list(agreement(results).values()) == [[2 / 3, 1 / 3], [1, 1 / 2], [4 / 5, 2 / 5]]  # video b is left out
    status, out, _ = cli(
        "score", path, path, "--first-coder", "Bo", "--coder", "Ann", "--tiou", 0.5, 0.7, "--out", tmp_path / "o"
    )
    assert status == 0 and "Average agreement (F1): 60.00" in out
    assert "both sides" in cli("score", path, path)[2]


def test_coders_are_compared_only_where_both_looked(tmp_path):
    (tmp_path / "ann.eaf").write_text(eaf("a.mp4", [(1, 4, "x"), (0, 10, "labelled span")]))
    (tmp_path / "bo.csv").write_text("video,start,end,label\nA,1,4,X\nA,20,30,X\n")
    for first, second in (("ann.eaf", "bo.csv"), ("bo.csv", "ann.eaf")):
        assert agreement(score_files(tmp_path / first, tmp_path / second, tiou=[0.9]))["Agreement (F1)"] == [1]
