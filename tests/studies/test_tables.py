"""Paired statistics, and the tables that show them."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tadkit.studies import Plan, study_tables, write_tables
from tadkit.studies.design.study_file import load_study
from tadkit.studies.statistics import Repeat, across_datasets, fold_difference, paired_difference, t_critical


@given(st.integers(2, 30), st.integers(0, 1000))
def test_the_interval_is_that_of_a_paired_t_test(count, seed):
    first, second = np.random.default_rng(seed).normal(50, 5, (2, count)).tolist()
    unpaired = {"only here": 1e6}
    found = paired_difference(unpaired | dict(enumerate(first)), dict(reversed(list(enumerate(second)))))
    assert found.count == count
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval(0.95)))


def test_the_t_quantile_is_scipys():
    for freedom in [*range(1, 60), 500, 9999]:
        assert t_critical(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-9)


def test_folds_give_the_corrected_interval_and_more_seeds_add_no_degrees_of_freedom():
    first, second = np.random.default_rng(0).normal(50, 5, (2, 2, 3, 5))  # data sets, seeds, folds
    values, baseline = (
        {Repeat("ab"[data], seed, fold + 1): value for (data, seed, fold), value in np.ndenumerate(scores)}
        for scores in (first, second)
    )
    by_fold = (first - second).mean(axis=(0, 1))
    expected = stats.t.interval(0.95, 4, by_fold.mean(), stats.sem(by_fold) * np.sqrt(1 + 5 / 4))
    assert fold_difference(values, baseline, ["a", "b"], 5).interval == pytest.approx(expected)
    assert across_datasets(values, ["a", "b"]).deviation == pytest.approx(first.mean(axis=(0, 1)).std(ddof=1))


def test_one_pair_claims_no_interval():
    found = paired_difference({1: 3.0, 2: 9.0}, {1: 1.0})
    assert (found.count, found.mean, found.interval) == (1, 2.0, None)
    assert paired_difference({1: 3.0}, {2: 1.0}) is None


def test_a_seed_that_lacks_a_data_set_is_not_in_the_overall_mean():
    found = across_datasets({Repeat("easy", 1): 90, Repeat("hard", 1): 10, Repeat("easy", 2): 92}, ["easy", "hard"])
    assert (found.count, found.mean, found.deviation) == (1, 50, None)


@pytest.fixture
def plan_with(write_study, folder):
    """A plan whose runs have the given scores: (data set, variant) -> one for each of the first seeds."""

    def make(scores, **content):
        plan = Plan(load_study(write_study(seeds=[0, 1, 2], **content)), folder / "out")

        def results(run):
            listed = scores.get((run.trial.dataset, run.trial.variant), [])
            if run.trial.seed < len(listed):
                score, tiou = listed[run.trial.seed] / 100, run.trial.cfg.tiou_thresholds
                return SimpleNamespace(average_mAP=score, tiou=tiou, mAP=[score * t for t in tiou], protocol={})

        plan.results = results
        return plan

    return make


TWO = {"a": "toy.yaml", "b": {"config": "toy.yaml", "dataset.tiou_thresholds": [0.5, 0.9]}}


def test_figures_for_each_data_set_and_overall(plan_with, read_csv):
    scores = {("a", "x"): [50, 52, 54], ("a", "y"): [51, 54, 57], ("b", "x"): [20, 22, 24], ("b", "y"): [22]}
    plan = plan_with(scores, datasets=TWO, variants={"x": {}, "y": {"opt.epochs": 2}})
    overall, a, b = study_tables(plan)
    # The differences are 1, 2, 3 and 2. From a t table: 4.303 for two degrees of freedom, 3.182 for three.
    assert a.rows == [["x", "52.00 ± 2.00", "3", "", ""], ["y", "54.00 ± 3.00", "3", "+2.00 (-0.48, +4.48)", "3"]]
    assert b.rows[1] == ["y", "22.00", "1", "+2.00", "1"]
    assert overall.header == ["Variant", "a", "b", "mAP", "Seeds", "Δ mAP", "Pairs"]
    assert overall.rows[0][3] == "37.00 ± 2.00"
    assert overall.rows[1] == ["y", "54.00 ± 3.00", "22.00", "36.50", "1", "+2.00 (+0.70, +3.30)", "4"]
    assert "last epoch" in overall.note and "picked on that subset" in overall.note
    write_tables(plan)
    row = read_csv("study.csv")[1]
    assert [float(row[key]) for key in ("pairs", "difference", "low", "high")] == pytest.approx([4, 2, 0.7, 3.3], 2e-3)


def test_each_variant_is_compared_with_its_own_baseline(plan_with):
    variants = {name: {"opt.epochs": n + 1, "baseline": name[0]} for n, name in enumerate(["x", "x+", "y", "y+"])}
    scores = {("toy", "x"): [60], ("toy", "x+"): [61], ("toy", "y"): [40], ("toy", "y+"): [43]}
    (table,) = study_tables(plan_with(scores, variants=variants))
    assert [(row[1], row[-2]) for row in table.rows] == [("", ""), ("x", "+1.00"), ("", ""), ("y", "+3.00")]


def test_a_data_set_shows_its_own_thresholds(plan_with):
    overall, _, b = study_tables(plan_with({("b", "base"): [40]}, datasets=TWO, columns=["mAP@each", "mAP"]))
    assert overall.header == ["Variant", "mAP@0.5", "mAP", "Seeds"]
    assert (b.header[1:3], b.rows[0][1:3]) == (["mAP@0.5", "mAP@0.9"], ["20.00", "36.00"])


def test_names_stay_text(plan_with, read_csv, folder):
    write_tables(plan_with({}, variants={"=1+1": {}, "<b>50%|x": {"opt.epochs": 2}}))
    assert read_csv("study.csv")[0]["variant"] == read_csv("study.runs.csv")[0]["variant"] == "'=1+1"
    assert r"\<b\>50%\|x" in (folder / "out/study.md").read_text(encoding="utf-8")
    assert r"\textless{}b\textgreater{}50\%\textbar{}x" in (folder / "out/study.tex").read_text(encoding="utf-8")
