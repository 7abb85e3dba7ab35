from pathlib import Path

import numpy as np
import pytest

from tadkit.datasets.splits import choose_split
from tadkit.structures import Annotations, Segments, Video


def drawn(labels, seed=0, groups=None):
    videos = {
        key: Video(key, "", Segments(np.tile([0.0, 1.0], (len(own), 1)), np.array(own, np.int64)))
        for key, own in labels.items()
    }
    return set(choose_split(Annotations(videos, tuple("abcde"), Path("a.csv")), groups, seed=seed).drawn)


@pytest.mark.parametrize("seed", range(5))
def test_one_video_more_or_less_moves_at_most_two_others(seed):
    labels = {f"v{n}": [n % 4] for n in range(38)}
    before = drawn(labels, seed)
    assert len(before) == 8 and {labels[key][0] for key in before} == {0, 1, 2, 3}
    for gone in labels:
        after = drawn({key: own for key, own in labels.items() if key != gone}, seed)
        assert len(after) == 7 and len((before ^ after) - {gone}) <= 1 + (gone in before)


def test_a_group_keeps_its_side_when_its_videos_change():
    def subjects(numbers):
        groups = {f"v{n}": {f"s{n % 10}"} for n in numbers}
        return {int(key[1:]) % 10 for key in drawn(dict.fromkeys(groups, (0,)), groups=groups)}

    assert subjects(range(30)) == subjects(range(7, 45)) and len(subjects(range(30))) == 2


def test_a_class_is_lost_to_training_only_if_nothing_else_can_be_held_out():
    for seed in range(5):
        assert drawn({"a": [0, 1], "b": [0, 2], "c": [0]}, seed) == {"c"}
        assert drawn({"a": [0, 1], "b": [2], "c": [3, 4]}, seed) == {"b"}
