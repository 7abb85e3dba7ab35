"""Items, time grids and training crops against ActionFormer's recorded ones."""

import json
import random

import numpy as np
import pytest

from tadkit.config import Config
from tadkit.datasets import VideoDataset

CASES = "thumos thumos_downsample thumos_crop anet_native anet_native_downsample anet_resized anet_resized_crop"
CASES = [*CASES.split(), "anet_fixed", "anet_fixed_resized"]


class Recorder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.draws = []

    def randint(self, a, b):
        self.draws.append([a, b, super().randint(a, b)])
        return self.draws[-1][2]


@pytest.mark.parametrize("mode", ["eval", "train"])
@pytest.mark.parametrize("name", CASES)
def test_items_match_actionformer(shared, monkeypatch, name, mode):
    monkeypatch.chdir(shared / "parity/loading")
    with open("cases.json") as file:
        cases = json.load(file)
    assert set(cases) == set(CASES)
    case, features = cases[name], np.load("feats.npz")
    cfg = Config(dataset_name=case["dataset_name"], dataset=case["dataset"])
    training = mode == "train"
    dataset = VideoDataset(cfg, ["training"] if training else ["training", "validation"], training=training)
    assert dataset.ids == tuple(case[mode])
    for index, (video, item) in enumerate(case[mode].items()):
        rng = Recorder(item.get("python_seed"))
        clip, grid = dataset.crop(index, rng) if training else dataset.clip(index), dataset.grids[index]
        assert rng.draws == item.get("draws", [])
        assert clip.length == item["length"]
        assert [grid.fps, grid.duration, grid.stride, grid.window] == pytest.approx(
            [item[key] for key in ("fps", "duration", "feat_stride", "feat_num_frames")]
        )
        assert clip.segments.labels.tolist() == (item["labels"] or [])
        np.testing.assert_allclose(clip.segments.bounds, np.reshape(item["segments"] or [], (-1, 2)), atol=2e-5)
        rows = dataset.features(index, clip.start, clip.start + clip.length)
        np.testing.assert_allclose(rows.T, features[f"{name}/{mode}/{video}/feats"], atol=2e-5)
