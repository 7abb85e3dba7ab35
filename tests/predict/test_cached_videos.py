"""When a second prediction on a video extracts it again, and when it does not."""

import os
import random
import shutil

import numpy as np
import pytest
import torch
from predict.builders import random_checkpoint, small_config

import tadkit
from tadkit.engine.inference.inputs import videos as video_reader
from tadkit.video import Extractor

timm = pytest.importorskip("timm")
render_video = pytest.importorskip("rendering").render_video


def save_extractor(folder, seed):
    torch.manual_seed(seed)
    network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 64, 64)})
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return 5 * network.num_features


def checkpoint(folder, width, window):
    cfg = small_config(
        dataset__extractor={"model": str(folder / "extractor"), "fps": 8, "window": window, "stride": 2},
        dataset__input_dim=width,
        dataset__default_fps=8,
        dataset__num_frames=window,
        dataset__feat_stride=2,
    )
    return random_checkpoint(folder / f"{window}.pth.tar", cfg)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A checkpoint that reads videos. The working folder also has `a.mp4`, `extractor` and, later, `cache`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TADKIT_CACHE_DIR", "cache")
    render_video(tmp_path / "a.mp4", 2, [(0.5, 1.5, "red")])
    return checkpoint(tmp_path, save_extractor(tmp_path / "extractor", 0), window=4)


@pytest.fixture
def loads(monkeypatch):
    """Gains an entry whenever an extractor is loaded."""
    calls = []

    def counting(*args, **options):
        calls.append(args)
        return Extractor(*args, **options)

    monkeypatch.setattr(video_reader, "Extractor", counting)
    return calls


def predict(run, video="a.mp4", **overrides):
    return tadkit.load(run, overrides=overrides).predict(video, threshold=0)


def test_another_threshold_format_or_name_loads_no_extractor(run, loads, cli):
    first = predict(run)
    shutil.copy("a.mp4", "copy.mp4")
    assert predict(run, "copy.mp4") == first != []
    assert cli("predict", run, "a.mp4", "--threshold", 0.1, "--out", "a.srt")[0] == 0
    assert len(loads) == 1


def test_another_video_settings_precision_or_weights_are_extracted(run, loads, tmp_path):
    first = predict(run)
    render_video(tmp_path / "a.mp4", 2, [(0.5, 1.5, "blue")])
    second = predict(run)
    assert second != first
    assert predict(checkpoint(tmp_path, tadkit.load(run).config.dataset.input_dim, window=2)) != second
    predict(run, **{"runtime.precision": "float32"})
    assert len(loads) == 4
    dates = {file: file.stat() for file in (tmp_path / "extractor").iterdir()}
    save_extractor(tmp_path / "extractor", 1)
    for file, status in dates.items():  # as `cp -p` would leave them
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert predict(run) != second


def test_a_loaded_model_does_not_file_its_features_under_newer_weights(run, tmp_path):
    model = tadkit.load(run)
    model.predict("a.mp4")
    save_extractor(tmp_path / "extractor", 1)
    video = render_video(tmp_path / "b.mp4", 2, [(0.5, 1.5, "blue")])
    with_old_weights = model.predict(video, threshold=0)
    assert predict(run, video) != with_old_weights


@pytest.mark.parametrize(("name", "value"), [("TADKIT_CACHE_GB", "0"), ("TADKIT_CACHE_DIR", "a.mp4/below a file")])
def test_prediction_works_without_a_cache(run, loads, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert predict(run) == predict(run) != []
    assert len(loads) == 2 and not os.path.exists("cache")


def test_an_extractor_that_cannot_be_loaded_is_no_fault_of_one_video(run, loads, tmp_path):
    shutil.copy("a.mp4", "b.mp4")
    (tmp_path / "extractor/model.safetensors").write_bytes(b"cut")
    with pytest.raises(tadkit.TadkitError, match="cannot be used as an image or video model"):
        tadkit.load(run).predict_all(["a.mp4", "b.mp4"])
    assert len(loads) == 1


def test_only_the_command_tunes_the_process(run, cli, monkeypatch):
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), dict(os.environ)

    tuned = []
    monkeypatch.setattr("tadkit.engine.runtime.prepare_process", tuned.append)
    before = state()
    predict(run)
    assert state() == before and not tuned
    assert cli("predict", run, "a.mp4")[0] == 0 and len(tuned) == 1
