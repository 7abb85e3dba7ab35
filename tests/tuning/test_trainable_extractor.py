"""The rows that training computes, against those of `extract`."""

import functools
import json
import random
import shutil

import numpy as np
import pytest
import torch
from rendering import render_video, write_video
from tiny_encoders import save_encoder

from tadkit.config.dataset import TuningConfig
from tadkit.errors import TadkitError
from tadkit.ops.tensor_memory import TensorMemory
from tadkit.video import Extractor, resolve_settings
from tadkit.video.adapters import TemporalAdapter
from tadkit.video.decoding import Sampler
from tadkit.video.frames import FrameReader, Kept
from tadkit.video.pretrained import TRUE_HEADS
from tadkit.video.trainable import Excerpt, TrainableExtractor
from tadkit.video.tuning import TunedWeights
from tadkit.video.views import SHIFTS, View

CPU = torch.device("cpu")
GRID = resolve_settings("resnet18", fps=8)
CASES = [
    ("test_resnet", {"window": 4, "stride": 2, "size": 64}),
    ("test_resnet", {"window": 2, "stride": 3, "size": 32}),
    ("test_vit", {"window": 2, "stride": 2, "size": 32}),
    ("ViT", {"window": 4, "stride": 2, "size": 16}),
    ("XCLIP", {"window": 4, "stride": 2}),
    ("VideoMAE", {"window": 8, "stride": 2}),
    ("VideoMAE", {"window": 1, "stride": 1, "clip": 4, "size": 16}),
    ("VJEPA2", {"window": 4, "stride": 4, "clip": 8, "size": 16}),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return functools.cache(lambda kind: save_encoder(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return render_video(tmp_path_factory.mktemp("video") / "a.mp4", 4.75, [(0, 2.5, "right"), (2.5, 5, "left")], fps=8)


def rows_of(extractor, path, count, start=0, stop=None, view=None):
    crop = extractor.read(Excerpt(path, 0, count), start, stop or count, view or View())
    return extractor.rows([crop])[0]


def disturb(extractor):
    torch.manual_seed(1)
    for parameter in extractor.parts.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return TunedWeights(extractor.tuning, extractor.base_digest, extractor.parts.state_dict())


@pytest.mark.parametrize(("kind", "sampling"), CASES)
def test_adapters_start_as_the_frozen_extractor_and_extract_follows_them(model, video, kind, sampling):
    settings = resolve_settings(model(kind), fps=8, **sampling)
    frozen, _ = Extractor(settings, CPU, float32=True)(video)
    count = len(frozen)
    assert count == (38 - settings.window) // settings.stride + 1
    trainable = TrainableExtractor(settings, TuningConfig(chunk_frames=12), CPU)
    np.testing.assert_allclose(rows_of(trainable, video, count).detach(), frozen, atol=1e-4)
    np.testing.assert_allclose(rows_of(trainable, video, count, 3, 8).detach(), frozen[3:8], atol=1e-4)

    extractor = Extractor(settings, CPU, float32=True, tuned=disturb(trainable))
    extractor.batch = 3
    tuned, _ = extractor(video)
    assert np.abs(tuned - frozen).max() > 1e-2
    np.testing.assert_allclose(rows_of(trainable, video, count).detach(), tuned, atol=1e-4)
    np.testing.assert_allclose(extractor.rows_between(video, 5, 8), tuned[5:8], atol=1e-4)


@pytest.mark.parametrize("method", ["adapters", "weights"])
@pytest.mark.parametrize(("kind", "sampling"), [CASES[0], CASES[4], CASES[6], CASES[7]])
def test_chunks_and_kept_stages_leave_the_gradient_as_it_is(model, video, kind, sampling, method):
    settings, view = resolve_settings(model(kind), fps=8, **sampling), View((0.1, 0, 0.8, 0.9), shift=0.375)
    gradients = []
    for options in ({"chunk_frames": 999}, {"chunk_frames": 8}, {"chunk_frames": 8, "views": 2}):
        torch.manual_seed(0)
        stages = 2 if method == "adapters" else 1
        extractor = TrainableExtractor(settings, TuningConfig(method=method, stages=stages, **options), CPU)
        disturb(extractor)
        rows = rows_of(extractor, video, 9, 1, 9, view)
        (rows * torch.randn_like(rows)).sum().backward()
        gradients.append(torch.cat([each.grad.flatten() for each in extractor.parts.parameters()]))
        trained = set(extractor.parts.parameters())
        assert all(each.grad is None for each in extractor.encoder.parameters() if each not in trained)
    whole, chunked, kept = gradients
    assert (chunked - whole).norm() < 1e-4 * whole.norm() > 0
    assert (kept - whole).norm() < 0.1 * whole.norm()  # what is kept is rounded to 16 bits
    assert not extractor.read(Excerpt(video, 0, 9), 1, 9, view).pictures


def test_a_trained_extractor_takes_no_more_memory_for_a_longer_video(model):
    settings = resolve_settings(model("test_resnet"), size=32)
    extractor = Extractor(settings, CPU, tuned=disturb(TrainableExtractor(settings, TuningConfig(), CPU)))
    peaks = []
    for batches in (4, 12):
        with TensorMemory() as memory:
            rows = sum(map(len, extractor.encode([np.zeros((8, 32, 32, 3), np.uint8)] * batches)))
        assert rows == 4 * batches - 1
        peaks.append(memory.peak)
    assert peaks[0] == peaks[1] > 0


def test_chunks_bound_the_memory_of_the_backward_pass(model, video):
    settings, peaks = resolve_settings(model("VideoMAE"), fps=8, window=1, stride=1, clip=4), []
    for chunk_frames in (36, 4):
        extractor = TrainableExtractor(settings, TuningConfig(chunk_frames=chunk_frames), CPU)
        with TensorMemory() as memory:
            rows_of(extractor, video, 36).square().sum().backward()
        peaks.append(memory.peak)
    assert peaks[1] < peaks[0] / 2


def test_an_adapter_is_the_papers_formula():
    torch.manual_seed(0)
    adapter, hidden = TemporalAdapter(8, 0.5), torch.randn(2, 5, 3, 8)
    torch.nn.init.normal_(adapter.up.weight)
    narrow = torch.nn.functional.gelu(adapter.down(hidden))
    over_time = torch.conv2d(narrow.movedim(3, 1), adapter.taps.T[:, None, :, None], padding=(1, 0), groups=4)
    torch.testing.assert_close(adapter(hidden), hidden + adapter.up(narrow + adapter.mix(over_time.movedim(1, 3))))


def test_other_base_weights_and_too_many_stages_are_refused(model, tmp_path):
    settings = resolve_settings(model("test_resnet"), size=32)
    tuned = disturb(TrainableExtractor(settings, TuningConfig(), CPU))
    with pytest.raises(TadkitError, match="not the weights that the extractor was trained from"):
        Extractor(resolve_settings(save_encoder("test_resnet", tmp_path, seed=1), size=32), CPU, tuned=tuned)
    with pytest.raises(TadkitError, match="it has 4 stages"):
        TrainableExtractor(settings, TuningConfig(stages=5), CPU)


def test_a_model_whose_published_config_has_the_wrong_heads_gets_the_true_ones(model, video, tmp_path, monkeypatch):
    right, wrong = model("VideoMAE"), str(shutil.copytree(model("VideoMAE"), tmp_path / "wrong"))
    config = tmp_path / "wrong/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_attention_heads": 16}))
    clips = {"window": 1, "stride": 1, "clip": 4}
    expected, _ = Extractor(resolve_settings(right, **clips), CPU)(video)
    as_stored, _ = Extractor(resolve_settings(wrong), CPU)(video)
    assert not np.array_equal(Extractor(resolve_settings(wrong, **clips), CPU)(video)[0], expected)
    monkeypatch.setitem(TRUE_HEADS, wrong, 2)
    np.testing.assert_array_equal(Extractor(resolve_settings(wrong, **clips), CPU)(video)[0], expected)
    np.testing.assert_array_equal(Extractor(resolve_settings(wrong), CPU)(video)[0], as_stored)


def test_a_full_cache_is_said_once(model, video, caplog):
    settings = resolve_settings(model("test_resnet"), size=32)
    for gigabytes, warnings in ((1, 0), (1e-6, 1)):
        rows_of(TrainableExtractor(settings, TuningConfig(views=2, cache_gb=gigabytes), CPU), video, 18)
        assert caplog.text.count("raise dataset.train_extractor.cache_gb") == warnings


def test_five_fixed_views_are_the_plain_one_and_each_shift():
    views = [View.numbered(TuningConfig(), "a", number) for number in range(5)]
    assert views[0] == View() and sorted(view.shift for view in views[1:]) == list(SHIFTS)
    assert views[1].box != View.numbered(TuningConfig(), "b", 1).box
    assert View.numbered(TuningConfig(time_shift=False), "a", 1) == views[1]._replace(shift=0)


def test_a_view_changes_all_pictures_alike_and_flips_only_if_asked():
    pictures = torch.randint(256, (1, 20, 20, 3), dtype=torch.uint8).expand(5, -1, -1, -1)
    assert torch.equal(View().apply(pictures), pictures.float())
    assert torch.equal(View(flip=True).apply(pictures), pictures.flip(2).float())
    views = [View.drawn(TuningConfig(), random.Random(seed)) for seed in range(20)]
    assert not any(view.flip for view in views)
    assert any(View.drawn(TuningConfig(flip=True), random.Random(seed)).flip for seed in range(20))
    for changed in (view.apply(pictures) for view in views):
        assert torch.equal(changed[0], changed[4]) and not torch.equal(changed, pictures.float())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"rotation": 90}),
        ("a.mp4", {"start": 5}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {"codec": "mpeg2video"}),
    ],
)
def test_seeking_gives_the_pictures_of_decoding_from_the_top(tmp_path, name, options):
    def draw(time):
        return np.random.default_rng(round(25 * time)).integers(0, 9, (32, 32, 3), np.uint8) + np.uint8(10 * time)

    path = write_video(tmp_path / name, draw, np.arange(550) / 25, 22, **options)
    whole = np.stack(list(Sampler(path, 8, 16)))
    reader, rng = FrameReader(GRID, 16, Kept(2e-5)), random.Random(0)
    for start in [79, 80, 160, 170, *rng.sample(range(170), 6)]:
        np.testing.assert_array_equal(reader.read(path, np.arange(start, start + 6)), whole[start : start + 6])
    np.testing.assert_array_equal(reader.read(path, np.arange(100, 110), delay=0.25), whole[102:112])


def test_a_crop_late_in_a_video_is_reached_by_seeking(tmp_path, monkeypatch):
    path = render_video(tmp_path / "a.mp4", 100, fps=10, size=(16, 16))
    times, decode = [], Sampler._decode
    monkeypatch.setattr(Sampler, "_decode", lambda *a: (times.append(each.time) or each for each in decode(*a)))
    FrameReader(GRID, 16, Kept(0)).read(path, np.arange(640, 648))
    assert 50 < min(times) <= 80 and max(times) < 83


@pytest.mark.gpu
@pytest.mark.parametrize("views", [None, 2])
@pytest.mark.parametrize(("kind", "sampling"), [CASES[0], CASES[4], CASES[6], CASES[7]])
def test_the_gpu_in_bfloat16_agrees_with_the_cpu(model, video, kind, sampling, views):
    settings, gradients = resolve_settings(model(kind), fps=8, **sampling), []
    for device in (CPU, torch.device("cuda:0")):
        torch.manual_seed(0)
        extractor = TrainableExtractor(settings, TuningConfig(chunk_frames=8, views=views), device)
        extractor.compute_in(torch.bfloat16)
        rows = rows_of(extractor, video, 9).cpu()
        (rows * torch.randn_like(rows)).sum().backward()
        gradients.append(torch.cat([each.grad.flatten().cpu() for each in extractor.parts.parameters()]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9
