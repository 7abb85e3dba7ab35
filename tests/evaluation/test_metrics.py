import json
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from evaluation import reference
from evaluation.builders import make_detections, make_truth
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tadkit.datasets import read_annotations
from tadkit.errors import TadkitError
from tadkit.evaluation import analyse, evaluate, overlaps, read_detections
from tadkit.evaluation.metrics import best_f1_threshold

TIOU = [0.05, 0.3, 0.5, 0.75, 1.0]
VIDEOS, CLASSES = ["v1", "v2", "empty"], ["a", "b", "c"]
STEPS = {"v1": 0.5, "v2": 2.0, "empty": 1.0}


def segments(videos, classes, *more):
    """Few distinct values, so that equal scores, equal overlaps and shared segments are common."""
    row = st.tuples(st.sampled_from(videos), st.integers(0, 7), st.integers(0, 6), st.sampled_from(classes), *more)
    return row.map(lambda row: (row[0], row[1], row[1] + row[2], *row[3:]))


truths = st.lists(segments(["v1", "v1", "v2"], ["a", "a", "b"]), min_size=1, max_size=14)
founds = st.lists(
    segments(["v1", "v1", "v1", *VIDEOS, "unknown"], ["a", *CLASSES, "other"], st.sampled_from([-1, 0.2, 0.5, 0.9])),
    min_size=8,
    max_size=40,
)


def scored(found, truth):
    detections = make_detections(found, ["unknown", *VIDEOS[::-1]], ["other", *CLASSES[::-1]])
    return analyse(detections, make_truth(truth, VIDEOS, CLASSES, 60), TIOU, step_seconds=STEPS, clean=False)


@settings(max_examples=150)
@given(founds, truths)
def test_map_and_recall_match_the_reference(found, truth):
    results = scored(found, truth)
    assert results.mAP == pytest.approx([reference.mean_ap(found, truth, t) for t in TIOU])
    assert results.recall_1x == pytest.approx([reference.recall(found, truth, t, 1) for t in TIOU])
    assert results.recall_5x == pytest.approx([reference.recall(found, truth, t, 5) for t in TIOU])
    assert set(results.per_class) == {row[3] for row in truth}
    for name, scores in results.per_class.items():
        own = [row for row in truth if row[3] == name]
        assert pytest.approx([reference.mean_ap(found, own, t) for t in TIOU]) == scores.AP


@given(founds, truths)
def test_false_positives_match_the_reference(found, truth):
    results, bins = scored(found, truth), {}
    for n, t in enumerate(TIOU):
        kinds = []
        for label in {row[3] for row in truth}:
            for rank, (row, hit) in enumerate(reference.matched(found, truth, label, t)):
                kinds.append("correct" if hit else reference.kind(row, truth, t))
                bins.setdefault(rank // sum(row[3] == label for row in truth), []).append(kinds[-1])
        for kind, errors in results.false_positives.items():
            others = lambda row, t=t, kind=kind: reference.kind(row, truth, t) != kind  # noqa: E731
            assert errors.count[n] == kinds.count(kind)
            assert results.mAP[n] + errors.gain[n] == pytest.approx(
                reference.mean_ap(found, truth, t, keep_false=others)
            )
    for kind, shares in results.profile.items():
        assert shares == pytest.approx([bins[n].count(kind) / len(bins[n]) for n in sorted(bins)[:10]])


@given(founds, truths)
def test_groups_match_the_reference(found, truth):
    results = scored(found, truth)
    length = lambda row: row[2] - row[1]  # noqa: E731
    density = lambda row: 2 * sum(other[0] == row[0] for other in truth)  # noqa: E731  (each video lasts a minute)
    for groups, measure in ((results.by_length, length), (results.by_density, density)):
        assert sum(group.instances for group in groups.values()) == len(truth)
        for group in groups.values():

            def inside(row, low=group.low, high=group.high, measure=measure):
                return (low is None or measure(row) > low) and (high is None or measure(row) <= high)

            assert group.instances == sum(map(inside, truth))
            expected = [reference.mean_ap(found, truth, t, inside, inside) for t in TIOU]
            assert group.mAP == (pytest.approx(expected) if group.instances else None)


@given(founds, truths)
def test_boundary_errors_match_the_reference(found, truth):
    errors, expected = scored(found, truth).boundary_errors, reference.boundary_errors(found, truth)
    assert errors.matched == len(expected) / len(truth)
    for measured, unit in ((errors.seconds, dict.fromkeys(STEPS, 1)), (errors.steps, STEPS)):
        if expected:
            start, end = (fmean(row[side] / unit[row[0]] for row in expected) for side in (1, 2))
            assert (measured.E_s, measured.E_e, measured.E_b) == pytest.approx((start, end, (start + end) / 2))
        else:
            assert measured is None


@given(founds, truths)
def test_no_threshold_has_a_better_f1(found, truth):
    found, truth = [(*row[:4], abs(row[4])) for row in found], sorted({row for row in truth if row[2] > row[1]})
    assume(truth)

    def f1(threshold):
        kept = [row for row in found if row[4] >= threshold]
        hits = sum(bool(hit) for label in CLASSES for _, hit in reference.matched(kept, truth, label, 0.5))
        return 2 * hits / (len(kept) + len(truth))

    detections = make_detections(found, ["unknown", *VIDEOS], ["other", *CLASSES])
    chosen = best_f1_threshold(detections, make_truth(truth, VIDEOS, CLASSES))
    assert f1(chosen or 0) == max(f1(row[4]) for row in found)


def test_groups_are_thirds_and_halves():
    rows = [(f"v{n}", 10 * k, 10 * k + n, "a") for n in range(1, 7) for k in range(n)]
    results = analyse(make_detections([(*row, 1) for row in rows]), make_truth(rows, duration=60), [0.5])
    assert [(g.high, g.instances, g.mAP) for g in results.by_length.values()] == [
        (4, 10, [1]),
        (5, 5, [1]),
        (None, 6, [1]),
    ]
    assert [(g.high, g.instances) for g in results.by_density.values()] == [(6, 6), (None, 15)]


def test_actionformers_recorded_metrics(shared):
    folder = shared / "parity/end_to_end"
    expected = json.loads((folder / "metrics.json").read_text())
    truth, found = read_annotations(folder / "annotations.json"), read_detections(folder / "detections.json")
    found = replace(found, classes=tuple(truth.classes[int(number)] for number in found.classes))
    metrics = evaluate(found, truth.select(["test"]), expected["tiou"])
    assert metrics.summary("annotations").splitlines() == expected["printed"]
    assert metrics.mAP == pytest.approx(expected["mAP"], abs=1e-12)
    assert metrics.recall == {k: pytest.approx(expected[f"recall_{k}x"], abs=1e-12) for k in (1, 5)}


def test_a_class_without_instances_never_counts_as_another():
    truth = make_truth([("v", 0, 1, "0"), ("v", 5, 6, "2")], classes="012")
    metrics = evaluate(make_detections([("v", 0, 1, "0", 0.9), ("v", 5, 6, "1", 0.9)], classes="012"), truth, [0.5])
    assert (metrics.classes, metrics.class_ap.tolist()) == (("0", "2"), [[1, 0]])


def test_both_labels_of_one_segment_are_scored():
    rows = [("v", 0, 1, "a"), ("v", 0, 1, "b")]
    assert evaluate(make_detections([(*row, 0.5) for row in rows]), make_truth(rows), [1]).mAP == [1]


def test_cleaning_drops_repeated_and_empty_instances():
    truth = make_truth([("v", 0, 1, "a"), ("v", 0.0005, 1, "a"), ("v", 3, 3, "a"), ("v", 5, 4, "a")])
    found = make_detections([("v", 0, 1, "a", 0.9), ("v", 3, 3, "a", 0.8)])
    assert (evaluate(found, truth, [0.5]).mAP, evaluate(found, truth, [0.5], clean=False).mAP) == ([1], [0.25])


def test_no_detections_score_zero():
    results = analyse(make_detections([]), make_truth([("v", 0, 1, "a")]), [0.5])
    assert (results.mAP, results.recall_5x, results.boundary_errors.matched) == ([0], [0], 0)


@pytest.mark.parametrize(
    ("found", "truth", "tiou", "message"),
    [
        (("v_x", 0, 1, "a", 1), [("x", 0, 1, "a")], [0.5], r"no video of the detections \(v_x\)"),
        (("x", 0, 1, "0", 1), [("x", 0, 1, "a")], [0.5], r"no class of the detections \(0\)"),
        (("x", 0, 1, "a", np.nan), [("x", 0, 1, "a")], [0.5], "not finite"),
        (("x", 0, 1, "a", 1), [("x", 0, 1, "a")], [50], "at most 1"),
        (("x", 0, 1, "a", 1), [], [0.5], "no annotated action"),
    ],
)
def test_what_cannot_be_scored_is_refused(found, truth, tiou, message):
    with pytest.raises(TadkitError, match=message):
        evaluate(make_detections([found]), make_truth(truth, ["x"], ["a"]), tiou)


def test_overlaps_come_in_chunks_and_have_a_limit(monkeypatch):
    rng = np.random.default_rng(0)
    groups, bounds = rng.integers(3, size=200), np.sort(rng.random((200, 2)), axis=1)
    monkeypatch.setattr(overlaps, "_CHUNK", 7)
    pairs = overlaps.overlapping(groups[:150], bounds[:150], groups[150:], bounds[150:])
    rows = np.column_stack([groups, bounds])
    table = np.zeros((150, 50))
    table[pairs.detections, pairs.instances] = pairs.tiou
    assert table.tolist() == [[reference.tiou(a, b) for b in rows[150:]] for a in rows[:150]]
    monkeypatch.setattr(overlaps, "MAX_PAIRS", 100)
    with pytest.raises(TadkitError, match="Keep fewer detections"):
        overlaps.overlapping(groups, bounds, groups, bounds)
