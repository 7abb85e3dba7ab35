"""The size of prediction's batches changes its memory, and not its results."""

import numpy as np
import pytest
import torch
from tiny import tiny_config, write_tiny_data

from tadkit.datasets import VideoDataset
from tadkit.engine.inference import batch_size
from tadkit.engine.inference.predictor import Predictor
from tadkit.errors import TadkitError
from tadkit.modeling.detectors import build_detector


def detect(folder, settings=None, room=10**9, error=torch.OutOfMemoryError):
    """The detections of AFSD, which cuts videos into chunks, and the slots of each batch that fitted into `room`."""
    cfg = tiny_config("AFSD", folder, {"dataset.max_seq_len": 32, "loader.num_workers": 2} | (settings or {}))
    dataset, sizes = VideoDataset(cfg, cfg.train_split, training=False), []

    def allocate(_, inputs):
        if len(inputs[0].features) > room:
            raise error
        sizes.append(len(inputs[0].features))

    torch.manual_seed(0)
    predictor = Predictor(build_detector(cfg), cfg, dataset.classes)
    predictor.detector.register_forward_pre_hook(allocate)
    return predictor.detect(dataset.videos, dataset.ids), sizes


@pytest.mark.parametrize(
    "limit",
    [
        {"settings": {"runtime.predict_steps": 100}},
        {"room": 110},
        {"room": 110, "error": RuntimeError("MPS backend out of memory")},
    ],
)
def test_smaller_batches_give_the_same_detections(tmp_path, limit):
    write_tiny_data(tmp_path)
    (expected, large), (actual, small) = detect(tmp_path), detect(tmp_path, **limit)
    assert max(small) <= 110 < max(large) and len(expected.scores)
    np.testing.assert_array_equal(actual.videos, expected.videos)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-5)


def test_what_halving_cannot_mend_is_an_error(tmp_path):
    write_tiny_data(tmp_path)
    with pytest.raises(TadkitError, match="ran out of memory"):
        detect(tmp_path, room=8)
    with pytest.raises(RuntimeError, match="another fault"):
        detect(tmp_path, room=110, error=RuntimeError("another fault"))


def test_a_hungrier_detector_gets_smaller_batches_on_a_gpu(monkeypatch):
    monkeypatch.setattr(batch_size, "_GPU_BYTES", 2**25)

    def slots(frames):
        cfg = tiny_config("AFSD", overrides={"model.afsd.frames_per_step": frames})
        return batch_size.gpu_slots(build_detector(cfg).eval(), cfg, torch.device("cpu"), torch.float32)

    assert slots(8) < slots(1) <= batch_size.GPU_SLOTS
