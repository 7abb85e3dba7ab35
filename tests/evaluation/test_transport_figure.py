import numpy as np
import pytest
import yaml

from tadkit.config import load_config
from tadkit.datasets.synthetic import write_synthetic
from tadkit.engine.scoring import evaluate_run
from tadkit.engine.training.trainer import train
from tadkit.evaluation import read_results
from tadkit.report import bma_measures as transport


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transport")
    annotations = write_synthetic(folder, training=4, validation=2, rows=(150, 150))
    data = {"json_file": str(annotations.path), "feat_folder": str(folder / "features")}
    changes = {
        "dataset": data,
        "output_folder": str(folder),
        "devices": "cpu",
        "opt": {"epochs": 2, "warmup_epochs": 0},
    }
    cfg = load_config("demo", changes | {"train_cfg.bma.sides": "start", "train_cfg.bma.loss": "kl"})
    run = train(cfg)
    evaluate_run(cfg, run)
    return cfg, run, annotations.videos["synthetic_004"]


@pytest.mark.parametrize("limit", [4096, 64])
def test_measures_follow_the_trajectory_and_the_annotations(trained, monkeypatch, limit):
    cfg, run, video = trained
    monkeypatch.setattr(transport, "MAX_STEPS", limit)
    measures = transport.measure_video(cfg, run / "epoch_002.pth.tar", video)
    assert len(measures.times) == min(150, limit)
    rise = np.diff(measures.trajectory, prepend=measures.trajectory[0])
    for side, sign in enumerate((1, -1)):
        response = np.maximum(sign * rise, 0) + 1e-6
        assert measures.predicted[side] == pytest.approx(response / response.sum(), rel=1e-4)
        target = measures.target[side]
        peaks = measures.times[1:-1][(target[1:-1] > target[:-2]) & (target[1:-1] > target[2:])]
        expected = video.segments.bounds[:, side]
        assert peaks == pytest.approx(expected[expected < measures.times[-2]], abs=2 / 30)
        cells = len(measures.cell_edges) - 1
        assert measures.plans[side].sum(axis=0) == pytest.approx(target.reshape(cells, -1).sum(axis=1), abs=1e-5)


def test_the_figure_is_written_as_png_and_pdf(cli, trained, tmp_path):
    _, run, video = trained
    status, out, err = cli("report", run, "--video", video.id, "--out", tmp_path / "r.html")
    files = [tmp_path / name for name in ("r.html", "r_synthetic_004.png", "r_synthetic_004.pdf")]
    assert (status, err, out.splitlines()) == (0, "", list(map(str, files)))
    assert [file.read_bytes()[1:4] for file in files] == [b"!do", b"PNG", b"PDF"]
    assert str(run.parent) not in files[0].read_text()


def test_score_repeats_what_eval_wrote(cli, trained, tmp_path):
    cfg, run, _ = trained
    options = ["--subset", "validation", "--clean", "--feat-stride", 4, "--out", tmp_path]
    assert cli("score", run / "detections.json", cfg.dataset.json_file, *options)[0] == 0
    differing = {"protocol", "events"}  # eval lists events by the thresholds of the model, and score chooses its own
    scored, evaluated = (read_results(folder).model_dump(exclude=differing) for folder in (tmp_path, run))
    assert scored == evaluated and scored["boundary_errors"]["steps"]


def test_score_keeps_what_eval_wrote(cli, trained):
    cfg, run, _ = trained
    before = (run / "metrics.json").read_bytes()
    status, _, err = cli("score", run / "detections.json", cfg.dataset.json_file, "--subset=validation", "--out", run)
    assert status == 1 and "epoch_002.pth.tar" in err and (run / "metrics.json").read_bytes() == before


def test_the_figure_finds_the_features_of_a_project_that_has_moved(cli, trained, tmp_path):
    _, run, video = trained
    settings = yaml.safe_load((run / "config.yaml").read_text()) | {"root": ".."}
    settings["dataset"] |= {"json_file": "annotations.json", "feat_folder": "features"}
    (run / "config.yaml").write_text(yaml.safe_dump(settings))
    moved = run.parent.rename(tmp_path / "moved")
    try:
        status, _, err = cli("report", moved / run.name, "--video", video.id, "--out", tmp_path / "r.html")
    finally:
        moved.rename(run.parent)
    assert (status, err) == (0, "") and (tmp_path / "r_synthetic_004.png").exists()
