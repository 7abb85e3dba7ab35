"""Every detector on videos of any length."""

import numpy as np
import pytest
from tiny import DETECTORS, WIDTH, tiny_config

import tadkit
from tadkit.datasets.synthetic import write_synthetic
from tadkit.evaluation import evaluate
from tadkit.structures import Annotations, Detections, Segments, Video

STEP = 4 / 30  # seconds


@pytest.mark.parametrize("name", DETECTORS)
def test_any_length_runs_in_bounded_batches_without_repeats_at_seams(name, tmp_path):
    truth = write_synthetic(tmp_path, classes=1, width=WIDTH, training=24, validation=8, noise=0.2)
    schedule = {"dataset.num_classes": 1, "opt.epochs": 23, "loader.batch_size": 4, "train_cfg.val_every": 100}
    model = tadkit.load(tadkit.train(tiny_config(name, tmp_path, schedule), ckpt_freq=0))
    slots = []
    model._predictor.detector.register_forward_pre_hook(lambda _, inputs: slots.append(len(inputs[0].features)))

    # The training videos, end to end and over again, so that seams fall at every place in them.
    videos = list(truth.select(["training"]).videos.values())
    pieces = [np.load(tmp_path / f"features/{video.id}.npy") for video in videos]
    order = np.arange(200_000 // min(map(len, pieces))) % len(videos)
    features = np.concatenate([pieces[n] for n in order])
    starts = STEP * np.cumsum([0] + [len(pieces[n]) for n in order[:-1]])
    bounds = np.concatenate([videos[n].segments.bounds + start for n, start in zip(order, starts, strict=True)])
    segments = Segments(bounds, np.concatenate([videos[n].segments.labels for n in order]))

    assert all(0 <= event.start < event.end <= 16 / 30 for event in model.predict(features[:1], fps=30, threshold=0))
    for rows in (577, 200_000):
        events = model.predict(features[:rows], fps=30)
        table = np.array([(model.classes.index(event.label), *event[1:]) for event in events])
        labels = table[:, 0].astype(int)
        found = Detections(("v",), model.classes, 0 * labels, table[:, 1:3], table[:, 3], labels)
        wanted = segments[bounds[:, 0] < rows * STEP]
        score = evaluate(found, Annotations({"v": Video("v", "", wanted)}, model.classes, tmp_path), [0.5]).average_mAP
        assert score > 0.7 and len(events) < 1.2 * len(wanted) + 1
        for label in range(len(model.classes)):
            start, end = table[labels == label, 1:3].T
            assert (end[:-1] - start[1:] <= np.minimum((end - start)[:-1], (end - start)[1:]) / 2).all()
    assert max(slots) < 10_000
