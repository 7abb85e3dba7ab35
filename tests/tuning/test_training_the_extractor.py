"""`init --train-extractor`, and all that takes a run afterwards. The model is tiny and starts untrained."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from rendering import render_video
from tiny import DETECTORS, TINY
from tiny_encoders import save_encoder

import tadkit
from tadkit.cli import main
from tadkit.config import load_config
from tadkit.engine.checkpoints import extractor_weights, list_checkpoints, load_checkpoint
from tadkit.engine.inference.export import describe
from tadkit.engine.inference.trained import open_trained
from tadkit.engine.training.listeners import Listener
from tadkit.engine.training.trainer import Trainer, train
from tadkit.errors import TadkitError
from tadkit.project.tuning import tuning_recipe
from tadkit.studies.workers import Outcome, Workers
from tadkit.video.views import View

SMALL = {
    "devices": "cpu",
    "runtime.precision": "float32",
    "model": {"embd_dim": 16, "fpn_dim": 16, "head_dim": 16, "backbone_arch": [1, 1, 3]},
    "opt": {"epochs": 2, "warmup_epochs": 1, "learning_rate": 0.01},
    "train_cfg.keep_checkpoints": None,
    "dataset.train_extractor": {"method": "adapters", "stages": 2, "views": 3, "chunk_frames": 32},
}
PLAIN = {"dataset.train_extractor": SMALL["dataset.train_extractor"] | {"views": 1}}


def make_project(folder):
    rows = ["video,start,end,label,subset"]
    for n in range(6):
        events = [(0.5 + n / 10, 2, "red"), (2.5, 4 - n / 10, "blue")]
        render_video(folder / f"clips/v{n}.mp4", 5, events, fps=16, size=(32, 32), seed=n)
        rows += [f"v{n},{a},{b},{label},{'training' if n < 4 else 'validation'}" for a, b, label in events]
    (folder / "labels.csv").write_text("\n".join(rows))
    words = ["init", "--annotations", folder / "labels.csv", "--videos", folder / "clips", "--out", folder / "mine"]
    words += ["--model", save_encoder("test_resnet", folder / "model"), "--size", 64, "--train-extractor"]
    words += ["--device", "cpu"]
    assert not main(list(map(str, words)))
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("project"))


def config(project, overrides=None):
    return load_config(project / "mine", SMALL | (overrides or {}))


@pytest.fixture(scope="module")
def run(project):
    return train(config(project), ckpt_freq=1)


def test_init_writes_the_recipe_of_its_device_and_keeps_the_project_when_run_again(project, cli, monkeypatch):
    written = load_config(project / "mine").dataset.train_extractor
    assert written.model_dump(exclude_defaults=True) == {"enabled": True, "stages": 1, "views": 5, "chunk_frames": 256}
    words = ("--annotations", project / "labels.csv", "--videos", project / "clips", "--out", project / "mine")
    assert cli("init", *words, "--train-extractor", "--device", "cpu")[0] == 0  # the model is that of its features
    monkeypatch.setattr("tadkit.project.tuning.is_cpu", lambda device: False)
    assert tuning_recipe(0.001, "cuda") == {"enabled": True, "rate_factor": 0.2}


def first_step(trainer):
    (step,) = trainer.take_steps(1)
    return dict(zip(trainer.stepper.names, step.values.tolist(), strict=True))


@pytest.mark.parametrize(
    "stage",
    [
        {},
        {"dataset": {"downsample_rate": 2, "thinning": "stack", "add_rates": True, "max_seq_len": 8}},
        {"dataset": {"downsample_rate": 3, "thinning": "skip"}},
        {"dataset_name": "anet", "dataset": {"force_upsampling": True, "max_seq_len": 32}},
    ],
)
def test_step_0_is_that_of_the_frozen_extractor(project, stage):
    losses = [
        first_step(Trainer(config(project, PLAIN | stage | {"dataset.train_extractor.enabled": on})))["final_loss"]
        for on in (False, True)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=2e-3)


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_trains_the_adapters_with_bma(project, name):
    extra = {"model_name": name, "train_cfg.bma.enabled": True, "train_cfg.speed_change": 1.2, "opt.warmup": False}
    trainer = Trainer(config(project, TINY[name] | extra | {"model.step_head": False, "opt.weight_decay": 0}))
    assert first_step(trainer)["bma_loss"] > 0
    assert all(adapter.up.weight.any() for adapter in trainer.extractor.parts)


def test_a_shifted_view_moves_the_segments_with_the_pictures(project):
    batches = Trainer(config(project)).batches
    batches._view = lambda clip, step: View(shift=0.375)
    clip = batches.dataset.clip(0)
    batch = batches._collate([clip], 0, 1)
    pictures = torch.cat(list(batch.filmed[0].crop.pictures.values())).float()
    red = torch.nonzero((pictures[..., 0] - pictures[..., 2]).amax((1, 2)) > 120)[:, 0]
    # The event lasts from 0.5 to 2 s, and sample k is now taken at (k + 0.5 + 0.75) / 8 s.
    assert red[[0, -1]].tolist() == [3, 14]
    seconds = batches.dataset.grids[0].to_seconds(batch.segments[0, 0].numpy())
    assert seconds == pytest.approx([0.5 - 0.75 / 8, 2 - 0.75 / 8])


@pytest.mark.parametrize("options", [{"cache_gb": 0}, {"views": None}, {"method": "weights", "stages": 1}])
def test_a_resumed_run_ends_with_the_same_bits(project, options):
    cfg = config(project, {f"dataset.train_extractor.{key}": value for key, value in options.items()})
    whole = train(cfg, ckpt_freq=1)
    cached = config(project) if "cache_gb" in options else cfg
    resumed = train(cached, output=f"resumed_{next(iter(options))}", resume=list_checkpoints(whole)[0])
    for ema in (False, True):
        weights = [load_checkpoint(each).weights(ema=ema, with_losses=True) for each in (whole, resumed)]
        assert extractor_weights(weights[0])
        torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_checkpoint_holds_only_the_trained_parts(run):
    checkpoint = load_checkpoint(run)
    assert {name.split(".")[1] for name in checkpoint.tuned_extractor().weights} == {
        "down",
        "taps",
        "mix",
        "up",
        "scale",
    }
    assert len(checkpoint.base_digest) == 64


def test_the_check_of_strange_input_goes_by_the_trained_extractor(project, run, cli, tmp_path):
    videos = [project / f"clips/v{n}.mp4" for n in range(4)]
    assert cli("extract", *videos, "--out", tmp_path, "--model", run)[0] == 0
    tuned, frozen = (
        np.concatenate([np.load(folder / f"v{n}.npy") for n in range(4)]).std(axis=0, dtype=float)
        for folder in (tmp_path, project / "mine/features")
    )
    stored = load_checkpoint(run).calibration.feature_statistics.deviations[: len(tuned)]
    assert np.abs(stored - tuned).sum() < 0.2 * np.abs(stored - frozen).sum()
    assert load_checkpoint(list_checkpoints(run)[0]).calibration.feature_statistics is None
    assert tadkit.load(run).predict_all(videos[0]).distances["v0"] > 0


def test_eval_predict_and_extract_use_the_trained_extractor(project, run, cli, tmp_path):
    metrics = tadkit.evaluate_run(config(project), run, out=tmp_path / "eval")
    assert json.loads((run / "history.json").read_text())["validation"][-1]["average_mAP"] == metrics.average_mAP
    scored = json.loads((tmp_path / "eval/detections.json").read_text())["results"]["v5"]

    assert cli("extract", project / "clips/v5.mp4", "--out", tmp_path / "tuned", "--model", run)[0] == 0
    frozen = project / "mine/features/v5.npy"
    assert np.abs(np.load(tmp_path / "tuned/v5.npy") - np.load(frozen)).max() > 1e-3
    model = tadkit.load(run, overrides={"devices": "cpu"})
    for source in (project / "clips/v5.mp4", tmp_path / "tuned/v5.npy"):
        best = max(event.score for event in model.predict(source, threshold=0))
        assert best == pytest.approx(max(each["score"] for each in scored), abs=1e-4)
    with pytest.raises(TadkitError, match="its own trained extractor"):
        model.predict(frozen)
    with pytest.raises(TadkitError, match=r"train_extractor\.enabled: True -> False"):
        tadkit.evaluate_run(config(project, {"dataset.train_extractor.enabled": False}), run)


def test_a_study_compares_the_trained_extractor_with_the_frozen_one(project, run, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Workers, "run", lambda _, jobs: ((job, Outcome(job("cpu"))) for job in jobs))
    variants = {"frozen": {"dataset.train_extractor.enabled": False}, "trained": {}}
    seed, small = config(project).init_rand_seed, {key: value for key, value in SMALL.items() if key != "devices"}
    study = {"config": str(project / "mine/config.yaml"), "set": small, "variants": variants, "seeds": [seed]}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    assert cli("study", tmp_path / "study.yaml", "--out", tmp_path / "out", "--devices", "cpu")[0] == 0
    frozen, trained = csv.DictReader((tmp_path / "out/study.runs.csv").read_text().splitlines())
    assert frozen["folder"] != trained["folder"]
    alone = json.loads((run / "history.json").read_text())["validation"][-1]["average_mAP"]
    assert float(trained["mAP"]) == pytest.approx(100 * alone, abs=1e-4)


def test_folds_are_refused_and_an_export_names_the_trained_extractor(project, run, cli):
    status, _, errors = cli("train", project / "mine/config.yaml", "--folds", 2)
    assert status == 1 and "Leave out --folds" in errors
    described = describe(open_trained(run, None, {"devices": "cpu"}))
    assert described["extractor"]["trained"] == load_checkpoint(run).tuned_extractor().digest


def test_fine_tuning_starts_from_the_trained_parts(project, run):
    trainer = Trainer(config(project, {"train_cfg.init_from": str(run)}))
    torch.testing.assert_close(
        dict(trainer.extractor.parts.state_dict()), load_checkpoint(run).tuned_extractor().weights
    )


def test_two_processes_and_micro_batches_train_like_one(project):
    quiet = {"train_cfg": {"droppath": 0, "feature_noise": 0, "val_every": 0}, "opt.type": "SGD", "opt.epochs": 1}
    one, two = (train(config(project, quiet | {"devices": ["cpu"] * count})) for count in (1, 2))
    weights = [load_checkpoint(each).tuned_extractor().weights for each in (one, two)]
    assert weights[0]["0.up.weight"].abs().max() > 1e-5
    torch.testing.assert_close(*weights, atol=1e-6, rtol=1e-3)
    parts = Trainer(config(project, quiet | {"loader.micro_batches": 2, "opt.warmup": False}))
    first_step(parts)
    assert parts.extractor.parts[0].up.weight.any()


def test_a_broken_video_is_named_and_the_last_checkpoint_stays(tmp_path):
    video = make_project(tmp_path) / "clips/v2.mp4"
    shutil.copy(video, tmp_path / "good.mp4")

    class Vandal(Listener):
        def on_checkpoint(self, path):
            self.folder = Path(path).parent
            video.write_bytes(video.read_bytes()[:900])

    cfg, vandal = config(tmp_path, {"dataset.train_extractor.cache_gb": 0, "loader.num_workers": 0}), Vandal()
    with pytest.raises(TadkitError, match=r"v2\.mp4"):
        train(cfg, ckpt_freq=1, listeners=[vandal])
    assert load_checkpoint(vandal.folder).progress.epoch == 1
    with pytest.raises(TadkitError, match=r"v2\.mp4: this is not the video that was extracted"):
        train(cfg, resume=vandal.folder)
    shutil.copy(tmp_path / "good.mp4", video)
    assert load_checkpoint(train(cfg, resume=vandal.folder)).progress.epoch == 3

    save_encoder("test_resnet", tmp_path / "model", seed=1)
    for use in (lambda: tadkit.evaluate_run(cfg, vandal.folder), lambda: train(cfg, resume=vandal.folder)):
        with pytest.raises(TadkitError, match="not the weights that the extractor was trained from"):
            use()


@pytest.mark.gpu
@pytest.mark.parametrize("views", [None, 3])
def test_training_on_a_gpu(project, views):
    overrides = {"devices": "cuda:0", "runtime.precision": "bfloat16", "dataset.train_extractor.views": views}
    run = train(config(project, overrides))
    assert load_checkpoint(run).tuned_extractor().weights["0.up.weight"].any()
    assert tadkit.load(run).predict(project / "clips/v5.mp4", threshold=0)
