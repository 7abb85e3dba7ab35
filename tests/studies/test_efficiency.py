import pytest
import torch

from tadkit.config import load_config
from tadkit.datasets import VideoDataset
from tadkit.engine.inference.predictor import Predictor
from tadkit.modeling.detectors import build_detector
from tadkit.studies.efficiency import TensorMemory, count_flops, measure


def test_tensor_memory_counts_storage_once_and_while_it_lives():
    with TensorMemory() as memory:
        first = torch.zeros(1000)
        view = first[:10].add_(1)
        del first
        second = torch.zeros(500)
        del view, second
        torch.zeros(1200)
    assert memory.peak == 4 * 1500


def test_flops_count_two_for_each_multiply_add(folder):
    def flops(width):
        cfg = load_config("toy.yaml", {"dataset.input_dim": width})
        predictor = Predictor(build_detector(cfg), cfg, dataset.classes)
        video = dataset.videos[0]
        video.width, video.read = width, lambda start, stop, *_: torch.zeros(stop - start, width).numpy()
        packing = predictor.detector.packing
        return count_flops(predictor, [video]), packing.footprint(video.length, packing.min_length)

    dataset = VideoDataset(load_config("toy.yaml"), ["validation"], training=False)
    (narrow, slots), (wide, _) = flops(16), flops(26)
    assert wide - narrow == 2 * slots * 10 * 3 * 16  # the first convolution: 10 more inputs, kernel 3, 16 outputs


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_bma_costs_memory_in_training_and_nothing_in_inference(folder, device):
    plain, bma = (measure(load_config("toy.yaml", {"devices": device, "train_cfg.bma.enabled": on})) for on in (0, 1))
    weights = sum(parameter.numel() for parameter in build_detector(load_config("toy.yaml")).parameters())
    assert plain.parameters == bma.parameters == weights
    assert plain.flops == bma.flops > 0
    assert plain.training_memory > 4 * 4 * weights  # in float32: the weights, their EMA and AdamW's two moments
    assert device != "cpu" or bma.training_memory > plain.training_memory


def test_efficiency_alone_trains_nothing_and_is_measured_anew(write_study, cli, jobs_done, folder, read_csv):
    words = ["study", write_study(columns=["parameters", "inference_speed"]), "--out", "out", "--devices", "cpu"]
    assert cli(*words)[0] == 0
    status, table, _ = cli(*words)
    assert (status, len(jobs_done)) == (0, 2) and not (folder / "out/runs").exists()
    assert "Measured on a CPU" in table and cli(*words, "--table")[1] == table
    assert all(float(row["mean"]) > 0 for row in read_csv("study.csv"))
    (folder / "out/study.efficiency.json").write_text('{"format_version": 2}')
    assert "Upgrade tadkit" in cli(*words, "--table")[2]
