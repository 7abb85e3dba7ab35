"""The memory of a training step of `thumos_videomae_b_bma`: two crops of 768 frames of 160 px through VideoMAE-B.

    python benchmarks/extractor_memory.py [--chunk-frames 256]

It needs no GPU, videos or weights. The extractor runs on fake tensors, which have shapes and no values, and in float32,
which takes more than a GPU's bfloat16 does. The detector runs on real ones. Their two peaks are added.
"""

import argparse
import tempfile

import torch
from torch._subclasses import FakeTensorMode
from transformers import VideoMAEConfig, VideoMAEModel

from tadkit.config import load_config
from tadkit.datasets.batching import example_batch
from tadkit.engine.training.step import Stepper
from tadkit.modeling.detectors import build_detector
from tadkit.ops.tensor_memory import TensorMemory
from tadkit.video.trainable import Crop, Excerpt, TrainableExtractor
from tadkit.video.views import View

FRAMES, CLIP, SIZE = 768, 16, 160
COPIES_OF_TRAINED = 5  # besides the weights: the gradient, its flat copy, AdamW's two moments and the EMA


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunk-frames", type=int, nargs="+", default=[256])
    args, cpu = parser.parse_args(), torch.device("cpu")
    cfg = load_config("thumos_videomae_b_bma", {"devices": "cpu", "runtime.precision": "float32"})
    assert cfg.dataset.extractor is not None
    with TensorMemory() as detector_memory:
        stepper = Stepper(build_detector(cfg), cfg, cpu, steps_per_epoch=100)
        stepper(example_batch(cfg, stepper.detector.packing, [FRAMES] * cfg.loader.batch_size), 0)

    with tempfile.TemporaryDirectory() as folder:
        VideoMAEModel(VideoMAEConfig()).save_pretrained(folder)  # the default sizes are those of VideoMAE-B
        for chunk_frames in args.chunk_frames:
            tuning = cfg.dataset.train_extractor.model_copy(update={"chunk_frames": chunk_frames})
            extractor = TrainableExtractor(cfg.dataset.extractor.model_copy(update={"model": folder}), tuning, cpu)
            trained = list(extractor.parts.parameters())
            weights = sum(each.nbytes for each in extractor.encoder.parameters())
            weights += (1 + COPIES_OF_TRAINED) * sum(each.nbytes for each in trained)
            with FakeTensorMode(allow_non_fake_inputs=True), TensorMemory() as activations:
                clips = {n: torch.empty(1, CLIP, SIZE, SIZE, 3, dtype=torch.uint8) for n in range(FRAMES // CLIP)}
                crop = Crop(Excerpt(cfg.dataset.feat_folder, 0, FRAMES), 0, FRAMES, View(), clips)
                torch.autograd.grad(torch.cat(extractor.rows([crop] * cfg.loader.batch_size)).sum(), trained)
            parts = {
                "weights and optimiser": weights,
                "activations": activations.peak,
                "detector": detector_memory.peak,
            }
            listed = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in parts.items())
            print(f"chunk_frames {chunk_frames}: {sum(parts.values()) / 1e9:.1f} GB ({listed})")


if __name__ == "__main__":
    main()
