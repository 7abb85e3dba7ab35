"""Which events are listed, with a model that has learned."""

import json
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
import torch
from predict.builders import assert_same_events

import tadkit
from tadkit.config.schema import TestConfig as Protocol
from tadkit.engine.checkpoints import load_checkpoint
from tadkit.engine.inference.suppression import ScoredSegments, nms, tiled_nms
from tadkit.evaluation import read_detections


def overlap(a, b):
    return min(a[1], b[1]) - max(a[0], b[0])


def hits(events, bounds, names):
    """(events, segments): whether they have one label and a tIoU over 0.5."""
    found = np.array([(event.start, event.end) for event in events])[:, None]
    shared = np.minimum(found[..., 1], bounds[:, 1]) - np.maximum(found[..., 0], bounds[:, 0])
    hull = np.maximum(found[..., 1], bounds[:, 1]) - np.minimum(found[..., 0], bounds[:, 0])
    return (shared > hull / 2) & (np.array([event.label for event in events])[:, None] == np.array(names))


def test_the_default_is_a_short_list_of_the_true_events(learned):
    model, matched, listed, true = tadkit.load(learned.run), 0, 0, 0
    assert model.threshold == load_checkpoint(learned.run).threshold
    for video in learned.videos:
        path = learned.features / f"{video.id}.npy"
        events = model.predict(path, fps=30)
        assert events == sorted(events, key=lambda event: event.start)
        assert len(model.predict(path, fps=30, threshold=0)) > 5 * len(events)
        names = [model.classes[label] for label in video.segments.labels]
        matched += hits(events, video.segments.bounds, names).any(axis=0).sum()
        listed, true = listed + len(events), true + len(names)
    assert matched >= 0.9 * max(listed, true)


def test_events_are_among_the_detections_that_eval_scores(learned, tmp_path):
    tadkit.evaluate_run(learned.cfg, learned.run, out=tmp_path)
    scored, model = read_detections(tmp_path / "detections.json"), tadkit.load(learned.run)
    for video in learned.videos:
        own = scored[scored.videos == scored.video_ids.index(video.id)]
        table = np.column_stack([own.bounds, own.scores])
        events = model.predict(learned.features / f"{video.id}.npy", fps=30)
        assert events
        for event in events:
            row = np.abs(table - event[1:]).max(axis=1).argmin()
            assert own.classes[own.labels[row]] == event.label
            np.testing.assert_allclose(table[row], event[1:], atol=1e-4)


def test_a_low_threshold_gives_no_repeats_and_nothing_of_zero_length(learned):
    features = np.load(learned.features / f"{learned.videos[0].id}.npy")
    # The duration cuts off the last rows, so that segments there are clamped to nothing.
    events = tadkit.load(learned.run).predict(features, fps=30, duration=len(features) / 10, threshold=0.002)
    assert len(events) > 2 * len(learned.videos[0].segments)
    assert all(0 <= event.start < event.end - 0.01 and event.end <= len(features) / 10 for event in events)
    for a, b in combinations(events, 2):
        assert overlap(a[1:], b[1:]) <= 0  # as in the training labels


def test_a_video_of_200000_steps_loses_no_event_and_repeats_none(learned):
    """Seven hours of one piece, over and over: wherever the seams fall, every repetition must give the same."""
    piece = np.concatenate([np.load(learned.features / f"{video.id}.npy") for video in learned.videos])[:1000]
    model, period = tadkit.load(learned.run), 1000 * 4 / 30

    def by_repetition(count):
        events = model.predict(np.tile(piece, (count, 1)), fps=30)
        table = np.array([event[1:] for event in events])
        return [table[table[:, 0] // period == n] - (n * period, n * period, 0) for n in range(1, count - 1)]

    (expected,), found = by_repetition(3), by_repetition(200)
    assert len(expected) * len(found) > 20 * learned.cfg.test_cfg.max_seg_num
    for events in found:
        np.testing.assert_allclose(events, expected, atol=1e-3)


def test_the_caps_of_the_full_list_grow_with_the_video(learned):
    video = learned.videos[0]
    piece = np.load(learned.features / f"{video.id}.npy")
    model = tadkit.load(learned.run, overrides={"test_cfg.max_seg_num": 20, "test_cfg.pre_nms_topk": 40})
    assert len(model.predict(piece[:192], fps=30, threshold=0)) == 20
    events = model.predict(np.tile(piece, (50, 1)), fps=30, threshold=0)
    bounds = np.concatenate([video.segments.bounds + n * len(piece) * 4 / 30 for n in range(50)])
    assert hits(events, bounds, [model.classes[label] for label in video.segments.labels] * 50).any(axis=0).all()


@pytest.mark.parametrize("changes", [{}, {"nms_method": "hard"}, {"multiclass_nms": False}, {"nms_method": "none"}])
def test_nms_in_tiles_equals_nms_on_the_whole_video(changes):
    generator = torch.Generator().manual_seed(0)
    middles, lengths, scores = torch.rand(3, 3000, generator=generator, dtype=torch.float64)
    bounds = 2000 * middles[:, None] + 5 * lengths[:, None] * torch.tensor([-1, 1])
    zeros = torch.zeros(3000, dtype=torch.int64)
    found, settings = (
        ScoredSegments(bounds, scores, torch.arange(3000) % 2, zeros, zeros),
        Protocol(max_seg_num=3000, **changes),
    )
    torch.testing.assert_close(tiled_nms(found, settings, margin=48), nms(found, settings))


def test_actionformers_checkpoint_gives_actionformers_detections(shared, cli):
    folder = shared / "parity/end_to_end"
    run, features = folder / "epoch_002.pth.tar", folder / "features"
    status, _, errors = cli("predict", run, features)
    assert status == 1 and "--config" in errors
    database = json.loads((folder / "annotations.json").read_text())["database"]
    expected = json.loads((folder / "detections.json").read_text())
    names = {entry["label_id"]: entry["label"] for video in database.values() for entry in video["annotations"]}
    model = tadkit.load(run, folder / "config.yaml", {"devices": "cpu"})
    for key, entries in expected.items():
        about = {name: database[key][name] for name in ("fps", "duration")}
        events = model.predict(features / f"{key}.npy", threshold=0, **about)
        theirs = [(names[entry["label"]], *entry["segment"], entry["score"]) for entry in entries]
        theirs = [entry for entry in theirs if entry[2] - entry[1] >= 0.4 / about["fps"]]
        assert_same_events(sorted(events, key=lambda event: -event.score)[: len(theirs)], theirs)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, tadkit; assert not {'torch', 'numpy', 'pydantic'} & set(sys.modules); tadkit.load_config"
    subprocess.run([sys.executable, "-c", code + "; assert 'torch' not in sys.modules"], check=True)
    assert all(getattr(tadkit, name).__name__.endswith(name) for name in tadkit.__all__)
    assert set(tadkit.__all__) <= set(dir(tadkit)) and not hasattr(tadkit, "lode")
