"""Listing, summarising and rating events, against references that count whole seconds one by one."""

import json
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from evaluation.builders import make_detections, make_truth, rows_of, write_truth
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tadkit import TadkitError
from tadkit.evaluation import read_results, score_files
from tadkit.evaluation.events import (
    EventRules,
    cautions,
    choose_thresholds,
    list_events,
    overlapping_classes,
    rate_events,
    summarise,
)
from tadkit.structures import Span

VIDEOS, CLASSES, DURATION = ("u", "v"), ("a", "b", "c"), 40
segments = st.lists(
    st.tuples(st.sampled_from(VIDEOS), st.integers(0, 28), st.integers(1, 12), st.sampled_from(CLASSES)), max_size=25
).map(lambda rows: [(video, start, start + size, label) for video, start, size, label in rows])


def scored(rows):
    return make_detections([(*row, 1 - n / 100) for n, row in enumerate(rows)], VIDEOS, CLASSES)


def apart(rows):
    """Without any overlap."""
    return [row[:4] for row in rows_of(list_events(scored(rows), EventRules(threshold=0, may_overlap=[])))]


def seconds_of(rows, label):
    return {(row[0], second) for row in rows if row[3] == label for second in range(int(row[1]), int(row[2]))}


def table_kappa(first, second):
    """Cohen's formula, on two lists of categories."""
    observed = np.mean([a == b for a, b in zip(first, second, strict=True)])
    chance = sum(first.count(each) * second.count(each) for each in set(first)) / len(first) ** 2
    return None if chance == 1 else (observed - chance) / (1 - chance)


@given(segments, st.none() | st.lists(st.sampled_from(list(combinations(CLASSES, 2)))))
def test_events_are_listed_as_by_taking_seconds_one_by_one(rows, pairs):
    rules, expected = EventRules(threshold=0.8, class_thresholds={"b": 0.9}, may_overlap=pairs), []
    for video, start, end, label, score in rows_of(scored(rows)):
        rivals = [
            each for each in CLASSES if each == label or (pairs is not None and (*sorted((each, label)),) not in pairs)
        ]
        taken = set().union(*(seconds_of(expected, rival) for rival in rivals))
        text = "".join("x" if (video, second) in taken else "." for second in range(int(start), int(end)))
        free = max(text.split("x"), key=len)
        if score > (0.9 if label == "b" else 0.8) and 2 * len(free) > len(text):
            expected.append((video, start + text.index(free), start + text.index(free) + len(free), label, score))
    assert sorted(rows_of(list_events(scored(rows), rules))) == sorted(expected)


def test_classes_overlap_only_if_the_labels_show_more_than_a_slip():
    rows = [("v", 0, 100.5, "walk"), ("v", 100, 200, "rest"), ("v", 20, 20.2, "call"), ("w", 0, 50, "eat")]
    assert overlapping_classes(make_truth(rows)) == [("call", "walk")]
    assert overlapping_classes(make_truth(rows[:2])) == []


def test_a_summary_by_hand():
    events = make_detections([("v", 8, 14, "a", 1), ("v", 2, 4, "a", 1)], ["v", "empty"], ["a", "b"])
    durations = {"v": 25, "empty": 10}
    assert [row[:7] for row in summarise(events, durations)] == [
        ("v", "a", 2, 8, 4, 2, 0.32),
        ("v", "b", 0, 0, None, None, 0),
        ("empty", "a", 0, 0, None, None, 0),
        ("empty", "b", 0, 0, None, None, 0),
    ]
    assert summarise(events, durations, absent_classes=False) == summarise(events, durations)[:1]
    assert summarise(events, durations, 10)[:3] == [
        ("v", "a", 2, 4, 4, 2, 0.4, 0, 10),
        ("v", "a", 0, 4, None, None, 0.4, 10, 20),
        ("v", "a", 0, 0, None, None, 0, 20, 25),
    ]
    for seconds in (0, -1, float("nan"), float("inf")):
        with pytest.raises(TadkitError, match="time bin"):
            summarise(events, durations, seconds)
    with pytest.raises(TadkitError, match="longer bins"):
        summarise(events, {"v": 1e6, "empty": 1}, 0.01)


@given(segments, st.integers(1, 50))
def test_each_bin_has_the_starts_and_the_seconds_that_lie_in_it(rows, size):
    summary = summarise(scored(rows), dict.fromkeys(VIDEOS, DURATION), size)
    assert len(summary) == len(VIDEOS) * len(CLASSES) * -(-DURATION // size)
    for row in summary:
        span = range(int(row.bin_start), int(row.bin_end))
        assert row.count == sum((video, label) == row[:2] and start in span for video, start, _, label in rows)
        assert row.total_seconds == pytest.approx(sum((row.video, n) in seconds_of(rows, row.label) for n in span))


@given(segments.map(apart), segments.map(apart).filter(len))
def test_the_rating_equals_counting(listed, labelled):
    scores = rate_events(scored(listed), make_truth(labelled, VIDEOS, CLASSES, DURATION))
    moments = [(video, second) for video in VIDEOS for second in range(DURATION)]
    states = [{moment: label for label in CLASSES for moment in seconds_of(rows, label)} for rows in (listed, labelled)]
    assert scores.overall.kappa.value == pytest.approx(table_kappa(*([own.get(m) for m in moments] for own in states)))
    for label, rating in scores.per_class.items():
        binary = ([own.get(moment) == label for moment in moments] for own in states)
        assert rating.kappa.value == pytest.approx(table_kappa(*binary))
        ours, theirs = ([row for row in rows if row[3] == label] for rows in (listed, labelled))
        assert (rating.listed, rating.events) == (len(ours), len(theirs))
        if not theirs:
            assert rating.recall.value is rating.count_error.value is None
            continue
        counts = [Counter(row[0] for row in rows) for rows in (ours, theirs)]
        times = [Counter(video for video, _ in seconds_of(rows, label)) for rows in (ours, theirs)]
        for (a, b), error, bias in [
            (counts, rating.count_error, rating.count_bias),
            (times, rating.time_error, rating.time_bias),
        ]:
            assert error.value == pytest.approx(sum(abs(a[video] - b[video]) for video in VIDEOS) / b.total())
            assert bias.value == pytest.approx(a.total() / b.total() - 1)
        sets = [[seconds_of([row], label) for row in rows] for rows in (ours, theirs)]
        pairs = [(i, j) for i, a in enumerate(sets[0]) for j, b in enumerate(sets[1]) if 2 * len(a & b) >= len(a | b)]
        correct = min(len({i for i, _ in pairs}), len({j for _, j in pairs}))
        assert rating.recall.value == pytest.approx(correct / len(theirs))
        assert rating.precision.value == pytest.approx(correct / len(ours) if ours else None)
        assert rating.F1.value == pytest.approx(2 * correct / (len(ours) + len(theirs)))


def test_only_labelled_time_is_rated():
    truth = make_truth([("v", 10, 20, "a")], duration=1000)
    truth.videos["v"] = replace(truth.videos["v"], spans=(Span(0, 40),))
    rating = rate_events(make_detections([("v", 10, 25, "a", 1), ("v", 500, 600, "a", 1)]), truth).overall
    assert (rating.listed, rating.correct, rating.listed_seconds) == (1, 1, 15)
    assert rating.kappa.value == pytest.approx(table_kappa(*([10 <= n < end for n in range(40)] for end in (20, 25))))


def test_intervals_agree_with_scipys_bootstrap_of_the_videos():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 8, 40)
    found = rng.binomial(counts, rng.uniform(0.2, 1, 40))
    labelled, listed = (
        [(f"v{video}", 2 * n, 2 * n + 1, "a") for video, count in enumerate(each) for n in range(count)]
        for each in (counts, found)
    )
    recall = rate_events(make_detections([(*row, 1) for row in listed]), make_truth(labelled)).per_class["a"].recall
    theirs = stats.bootstrap((found, counts), lambda a, b: a.sum() / b.sum(), paired=True, method="percentile", rng=rng)
    assert (recall.low, recall.high) == pytest.approx(theirs.confidence_interval, abs=0.015)


def test_a_perfect_score_on_three_events_gets_no_interval_and_says_why():
    rows = [(f"v{n}", 0, 1, "a") for n in range(3)] + [("v0", 2 * n, 2 * n + 1, "c") for n in range(1, 13)]
    scores = rate_events(make_detections([(*row, 1) for row in rows]), make_truth(rows, None, CLASSES, 40))
    assert scores.per_class["a"].F1.value == 1 and scores.per_class["a"].F1.low is None
    absent, few, narrow = cautions(scores)
    assert absent.endswith("videos: b.") and few.endswith(": a (3).") and "under 5 videos: c." in narrow


def test_a_figure_that_no_resampling_changes_gets_no_interval():
    rows = [(f"v{n}", 0, 10, "a") for n in range(12)]
    listed = [(video, 0, 9 - n / 10, label, 1) for n, (video, _, _, label) in enumerate(rows)]
    rating = rate_events(make_detections(listed), make_truth(rows, duration=40)).overall
    assert (rating.recall.value, rating.recall.low) == (1, None) and rating.kappa.low < rating.kappa.high


def test_frequent_classes_get_the_threshold_with_their_own_best_balance():
    rng, labelled, rows = np.random.default_rng(1), [], []
    for label, count, lift in (("a", 60, 0.4), ("b", 40, 0.1), ("c", 5, 0.3)):
        for n in range(count):
            labelled.append(("u", 4 * n, 4 * n + 1, label))
            rows.append((*labelled[-1], lift + rng.uniform(0.1, 0.4)))
            rows.append(("u", 4 * n + 2, 4 * n + 3, label, lift + rng.uniform(0, 0.2)))
    rules = choose_thresholds(make_detections(rows), make_truth(labelled), None)
    assert rules.class_thresholds.keys() == {"a", "b"}

    def balance(threshold, labels):
        listed = [row for row in rows if row[4] > threshold and row[3] in labels]
        correct = sum(row[:4] in labelled for row in listed)
        return min(correct / max(len(listed), 1), correct / sum(row[3] in labels for row in labelled))

    for labels, threshold in (*rules.class_thresholds.items(), ("abc", rules.threshold)):
        assert balance(threshold, labels) == max(balance(row[4] - 1e-9, labels) for row in rows)


def test_score_takes_a_list_as_it_is_and_cuts_a_ranked_one(tmp_path, cli):
    truth = write_truth(tmp_path / "truth.json", [("v", 0, 10, "a"), ("v", 20, 30, "a")], duration=60)
    table = "video,start,end,label,score\nv,0,10,a,-1\nv,20,30,a,-2\nv,40,50,a,-3\n"
    (tmp_path / "list.csv").write_text(table)
    (tmp_path / "ranked.csv").write_text(table + "v,1,11,a,-1.5\n")
    whole = score_files(tmp_path / "list.csv", truth).events
    assert (whole.overall.listed, whole.rules, whole.tuned_on_scored_videos) == (3, None, False)
    status, out, _ = cli("score", tmp_path / "ranked.csv", truth, "--out", tmp_path / "out")
    assert status == 0 and "chosen on these same videos" in out
    stored = json.loads((tmp_path / "out/metrics.json").read_text())["events"]
    assert stored["rules"]["threshold"] == -2.5 and stored["per_class"]["a"]["F1"]["value"] == 1
    assert read_results(tmp_path / "out").events.overall.events == 2
    status, out, _ = cli("score", tmp_path / "ranked.csv", truth, "--threshold", "-1.7")
    assert status == 0 and "same videos" not in out
    assert score_files(tmp_path / "ranked.csv", truth, threshold=-1.7).events.overall.listed == 1


def test_a_perfect_score_says_how_many_videos_may_still_go_wrong():
    rows = [(f"v{n}", 1, 2, "a") for n in range(11)]
    truth, limit = make_truth(rows, duration=5), stats.binomtest(0, len(rows)).proportion_ci().high
    perfect, one_missed = (
        rate_events(make_detections([(*row, 0.9) for row in own]), truth) for own in (rows, rows[1:])
    )
    assert f"up to {limit:.0%} of others" in cautions(perfect)[-1]
    assert "of others" not in " ".join(cautions(one_missed))
