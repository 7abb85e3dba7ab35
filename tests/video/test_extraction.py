import json
import shutil

import numpy as np
import pytest
import torch
from rendering import render_video, scene, write_video

from tadkit.errors import TadkitError
from tadkit.structures import TimeGrid
from tadkit.video import (
    PRESETS,
    Extractor,
    extract_videos,
    find_videos,
    read_manifest,
    resolve_settings,
    settings_for_folder,
)
from tadkit.video.bfloat16 import cpu_has_bfloat16, max_pool

TINY = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folder of a small, untrained image model."""
    import timm

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("model")
    model = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 64, 64)})
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
    return str(folder)


@pytest.mark.parametrize(
    ("times", "options"),
    [
        (np.arange(30) / 10, {}),
        (np.arange(180) / 60, {"rotation": 90}),
        (np.concatenate([np.arange(60) / 60, 1 + np.arange(10) / 5]), {"start": 5}),
    ],
)
@pytest.mark.parametrize(("window", "stride"), [(4, 2), (7, 1), (1, 3)])
def test_an_event_lands_in_the_row_of_its_time(tmp_path, tiny, times, options, window, stride):
    path = write_video(tmp_path / "a.mp4", scene([(1, 2, "yellow")]), times, 3, **options)
    features, duration = Extractor(resolve_settings(tiny, 8, window, stride))(path)
    assert len(features) == (24 - window) // stride + 1
    appearance = features[:, : features.shape[1] // 5]
    change = np.linalg.norm(appearance - appearance[0], axis=1)
    rows = np.flatnonzero(change > change.max() / 2)[[0, -1]]
    grid = TimeGrid(8, stride, window, duration)
    assert grid.to_seconds(rows) == pytest.approx([1, 2], abs=grid.step_seconds + 1e-6)


@pytest.fixture(scope="module")
def resnet18():
    """The name of the pretrained light model, if its files are in the cache or can be downloaded."""
    from huggingface_hub import errors, hf_hub_download

    model = PRESETS["resnet18"].model
    try:
        for name in ("config.json", "model.safetensors"):
            hf_hub_download(model, name)
    except errors.LocalEntryNotFoundError:
        pytest.skip(f"needs {model}, which is not cached, and the Hugging Face Hub cannot be reached")
    return model


def test_the_light_model_sees_the_direction_of_motion(tmp_path, resnet18):
    extractor = Extractor(resolve_settings(resnet18, fps=4))
    right, left, right_again = (
        extractor(render_video(tmp_path / f"{seed}.mp4", 1, [(0, 1, label)], seed=seed))[0].reshape(5, 512)[3].sum()
        for seed, label in enumerate(["right", "left", "right"])
    )
    assert right * left < 0 < right * right_again


@pytest.mark.parametrize("kind", ["VideoMAE", "VJEPA2", "XCLIP", "ViT"])
def test_transformers_models(tmp_path, kind):
    import transformers

    vision = TINY | {"image_size": 32, "intermediate_size": 48}
    text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    mit = {"num_frames": 4, "mit_hidden_size": 16, "mit_intermediate_size": 16}
    config, width = {
        "VideoMAE": (vision | {"num_frames": 4}, 48),
        "VJEPA2": (vision | {"crop_size": 32, "pred_num_hidden_layers": 1}, 48),
        "XCLIP": ({"vision_config": vision | mit, "text_config": text, "projection_dim": 16}, 16 + 4 * 48),
        "ViT": (vision, 5 * 48),
    }[kind]
    getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**config)).save_pretrained(tmp_path)
    extractor = Extractor(resolve_settings(str(tmp_path), 8, 8, 2))
    path = render_video(tmp_path / "a.mp4", 4, [(1, 3, "right")])
    features, _ = extractor(path)
    assert features.shape == (13, width) and not np.allclose(features[0], features[6], atol=1e-3)
    exact, _ = Extractor(extractor.settings, float32=True)(path)
    assert np.linalg.norm(features - exact) < 0.02 * np.linalg.norm(exact)
    extractor.batch = 3
    np.testing.assert_allclose(extractor(path)[0], features, atol=1e-2)
    assert extractor(render_video(tmp_path / "short.mp4", 0.04, fps=25))[0].shape == (1, width)


def test_code_in_a_model_is_not_run(tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(TadkitError, match="its own code"):
        Extractor(resolve_settings(str(tmp_path)))
    assert not (tmp_path / "ran").exists()


def test_a_broken_video_is_named_and_other_settings_are_refused(tmp_path, tiny, cli):
    clips, out = tmp_path / "clips", tmp_path / "out"
    render_video(clips / "day" / "long.MP4", 5, [(1, 2, "red")])
    render_video(clips / "short.mp4", 0.1)
    (clips / "broken.mp4").touch()
    (clips / "._short.mp4").touch()
    status, _, errors = cli("extract", clips, "--out", out, "--model", tiny)
    assert status == 1 and "broken.mp4: this is not a whole video" in errors
    assert {key: video.rows for key, video in read_manifest(out).videos.items()} == {"long": 19, "short": 1}
    expected, _ = Extractor(resolve_settings(tiny))(clips / "day" / "long.MP4")
    np.testing.assert_array_equal(np.load(out / "long.npy"), expected)
    status, _, errors = cli("extract", clips, "--out", out, "--model", tiny, "--stride", 3)
    assert status == 1 and "--stride 2" in errors and "--stride 3" in errors


def test_only_new_and_changed_videos_are_extracted(tmp_path, tiny):
    settings, out = resolve_settings(tiny), tmp_path / "out"
    for name in "abc":
        render_video(tmp_path / "old" / f"{name}.mp4", 1)
    extract_videos([tmp_path / "old"], out, settings)
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert extract_videos([tmp_path / "new"], out, settings).skipped == ["a", "b", "c"]
    earlier = (out / "b.npy").read_bytes()
    render_video(tmp_path / "new" / "b.mp4", 2)
    (out / "c.npy").unlink()
    result = extract_videos([tmp_path / "new"], out, settings)
    assert result.skipped == ["a"] and [len(np.load(out / f"{name}.npy")) for name in "abc"] == [3, 7, 3]
    assert [path.read_bytes() for path in (out / "replaced").iterdir()] == [earlier]
    namesake = render_video(tmp_path / "other" / "a.mp4", 2)
    assert "belongs to" in extract_videos([namesake], out, settings).failures["a"]
    with pytest.raises(TadkitError, match="both have the id"):
        find_videos([tmp_path / "new", namesake])


@pytest.mark.parametrize("as_released", [False, True])
def test_a_namesake_does_not_replace_the_features_of_a_video_that_has_moved(tmp_path, tiny, as_released):
    settings, out = resolve_settings(tiny), tmp_path / "out"
    first, second = (render_video(tmp_path / f"card{n}/GOPR0001.MP4", n) for n in (1, 2))
    extract_videos([first], out, settings)
    if as_released:
        manifest = json.loads((out / "features.json").read_text())
        del manifest["videos"]["GOPR0001"]["features_sha256"]
        (out / "features.json").write_text(json.dumps(manifest))
    before = (out / "GOPR0001.npy").read_bytes()
    shutil.move(first.parent, tmp_path / "archive")
    assert "belongs to another video" in extract_videos([second], out, settings).failures["GOPR0001"]
    assert (out / "GOPR0001.npy").read_bytes() == before
    assert extract_videos([tmp_path / "archive"], out, settings).skipped == ["GOPR0001"]
    (out / "GOPR0001.npy").unlink()
    assert extract_videos([second], out, settings).videos["GOPR0001"].rows == 7


def test_files_that_a_user_made_or_edited_stay_and_those_of_a_killed_run_are_taken_over(tmp_path, tiny):
    settings, clips, out = resolve_settings(tiny), tmp_path / "clips", tmp_path / "out"
    for name in ("edited", "halved"):
        render_video(clips / f"{name}.mp4", 1)
    extract_videos([clips], out, settings)
    manifest = (out / "features.json").read_bytes()
    extract_videos([render_video(clips / "unlisted.mp4", 1)], out, settings)
    (out / "features.json").write_bytes(manifest)  # as after a kill

    np.save(out / "edited.npy", np.load(out / "edited.npy") + 1)
    np.save(out / "halved.npy", np.load(out / "halved.npy").astype(np.float16))
    np.save(out / "foreign.npy", np.load(out / "unlisted.npy") * 2)
    render_video(clips / "edited.mp4", 2)
    render_video(clips / "foreign.mp4", 1)
    before = {path: path.read_bytes() for path in out.glob("*.npy")}
    result = extract_videos([clips], out, settings)
    assert sorted(result.failures) == ["edited", "foreign", "halved"] and list(result.videos) == ["unlisted"]
    assert all("is not replaced" in message for message in result.failures.values())
    assert {path: path.read_bytes() for path in out.glob("*.npy")} == before


def test_init_does_not_skip_a_namesake_whose_id_has_other_features(tmp_path, tiny, cli):
    clips, labels = tmp_path / "clips", tmp_path / "labels.csv"
    extract_videos([render_video(tmp_path / "card/a.mp4", 3)], tmp_path / "mine/features", resolve_settings(tiny))
    for seed, name in enumerate("abc"):
        render_video(clips / f"{name}.mp4", 3, [(1, 2, "red")], seed=seed)
    labels.write_text("video,start,end,label\na,1,2,x\nb,1,2,x\nc,1,2,x\n")
    options = ("--videos", clips, "--out", tmp_path / "mine", "--model", tiny, "--skip-missing")
    status, _, errors = cli("init", "--annotations", labels, *options)
    assert status == 1 and "holds features for a that may not be those" in errors


def test_options_left_out_follow_the_folder_or_else_the_device(tiny, tmp_path, monkeypatch):
    assert settings_for_folder(tmp_path, "cpu", {"model": None}) == PRESETS["resnet18"]
    with monkeypatch.context() as patch:
        patch.setattr("tadkit.ops.devices.choose_device", torch.device)
        assert settings_for_folder(tmp_path, "cuda", {}) == PRESETS["xclip"]
    settings = resolve_settings(tiny, fps=3)
    extract_videos([render_video(tmp_path / "a.mp4", 2)], tmp_path, settings)
    assert settings_for_folder(tmp_path, "cpu", {"model": None, "fps": None}) == settings
    assert settings_for_folder(tmp_path, "cpu", {"fps": 5}).fps == 5


def test_a_huge_hub_timeout_is_one_that_a_socket_can_wait_for(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def download(model, name):
        assert 1000 * hub.constants.HF_HUB_ETAG_TIMEOUT < 2**31
        (tmp_path / name).write_text("{}")
        return tmp_path / name

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    assert resolve_settings("some/model").model == "some/model"


def test_foreign_folders_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones(3))
    with pytest.raises(TadkitError, match="unknown settings"):
        extract_videos([render_video(tmp_path / "a.mp4", 1)], tmp_path, resolve_settings())
    (tmp_path / "features.json").write_text('{"format_version": 2}')
    with pytest.raises(TadkitError, match="Upgrade tadkit"):
        read_manifest(tmp_path)


def test_without_the_extra_the_install_command_is_shown(monkeypatch):
    monkeypatch.setattr("tadkit.video.model_files.find_spec", lambda name: None)
    with pytest.raises(TadkitError, match=r"pip install .*\[video\]"):
        Extractor(resolve_settings())


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu(tmp_path, resnet18):
    path = render_video(tmp_path / "a.mp4", 2, [(0, 2, "right")])
    cpu, gpu = (Extractor(resolve_settings(resnet18), name, float32=name == "cpu")(path)[0] for name in ("cpu", "cuda"))
    assert np.linalg.norm(cpu - gpu) < 0.02 * np.linalg.norm(cpu)


def test_the_device_is_chosen_or_refused(tmp_path, tiny, cli):
    video = render_video(tmp_path / "a.mp4", 1)
    for device, message in [("gpu", "unknown device"), ("cuda:99", "cuda:99 cannot be used")]:
        status, _, errors = cli("extract", video, "--out", tmp_path / "out", "--model", tiny, "--device", device)
        assert status == 1 and message in errors
    status, _, errors = cli("extract", video, "--out", tmp_path / "out", "--model", tiny, "--device", "cpu")
    assert status == 0 and "on CPU in float32" in errors


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
def test_the_light_model_in_bfloat16_is_close_to_timms_own(tmp_path, resnet18):
    path = render_video(tmp_path / "a.mp4", 2, [(0, 2, "right")])
    extractors = [Extractor(resolve_settings(resnet18, fps=4), "cpu", float32=exact) for exact in (True, False)]
    assert [extractor.precision for extractor in extractors] == ["float32", "bfloat16"]
    exact, fast = (extractor(path)[0].reshape(-1, 5, 512) for extractor in extractors)
    errors = np.linalg.norm(fast - exact, axis=(0, 2)) / np.linalg.norm(exact, axis=(0, 2))
    assert errors[0] < 0.04 and errors[1:].max() < 0.15  # the mean, and the four measures of motion


@pytest.mark.parametrize("size", [(8, 8), (7, 10), (1, 3)])
def test_pooling_equals_torchs(size):
    maps = torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0)).relu().bfloat16()
    assert torch.equal(max_pool(maps), torch.nn.functional.max_pool2d(maps, 3, 2, 1))
