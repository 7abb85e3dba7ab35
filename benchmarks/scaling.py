"""Time every detector at its THUMOS14 size through the Python API, on simulated inputs unlike THUMOS14's."""

import argparse
import logging
import tempfile
from pathlib import Path

from timing import seconds

from tadkit.config import load_config
from tadkit.datasets.synthetic import write_synthetic
from tadkit.engine.inference.predictor import Predictor
from tadkit.engine.runtime import prepare_process
from tadkit.engine.training.trainer import Trainer
from tadkit.modeling.detectors import build_detector

RECIPES = ["thumos_i3d", "thumos_i3d_fcos", "thumos_i3d_afsd", "thumos_i3d_tridet"]
USUAL = {"rows": 1000, "classes": 20, "width": 2048, "videos": 4, "settings": {}}
CASES = {
    "1,000-step videos": {},
    "50-step clips": {"rows": 50, "videos": 32, "settings": {"loader.batch_size": 16}},
    "200 classes": {"classes": 200},
    "3200-d features": {"width": 3200},
    "features read from disk": {"settings": {"runtime.cache_features": False}},
    "a 100,000-step video": {"rows": 100_000, "videos": 1, "settings": {"loader.batch_size": 1}},
}


def rates(recipe: str, folder: Path, case: dict) -> tuple[float, float]:
    """Stored feature steps a second, in training with BMA and in prediction with NMS."""
    data = {"json_file": folder / "annotations.json", "feat_folder": folder / "features"}
    data |= {"num_classes": case["classes"], "input_dim": case["width"]}
    splits = {"train_split": "training", "val_split": "validation"}
    cfg = load_config(f"{recipe}_bma", {"dataset": data, **splits, **case["settings"]})
    prepare_process(cfg)
    trainer = Trainer(cfg)
    count = 50 if trainer.device.type == "cuda" else 2

    def train(first: int) -> None:
        for step, batch in enumerate(trainer.batches.between(first, first + count), first):
            trainer.stepper(batch, step)

    train(0)
    steps = sum(clip.length for step in range(count, 2 * count) for clip in trainer.batches.clips(step))
    training = steps * cfg.dataset.downsample_rate / seconds(lambda: train(count))
    dataset, predictor = trainer.dataset, Predictor(build_detector(cfg), cfg, trainer.dataset.classes)
    return training, case["rows"] * len(dataset) / seconds(lambda: predictor.detect(dataset.videos, dataset.ids))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    logging.disable(logging.WARNING)  # so few videos do not hold every class
    print(f"| Thousand steps a second: training / prediction | {' | '.join(RECIPES)} |\n|---|{'--:|' * len(RECIPES)}")
    for name, changes in CASES.items():
        case = USUAL | changes
        with tempfile.TemporaryDirectory() as temporary:
            sizes = {key: case[key] for key in ("classes", "width")}
            write_synthetic(Path(temporary), training=case["videos"], validation=1, rows=(case["rows"],) * 2, **sizes)
            cells = [
                " / ".join(f"{rate / 1000:.1f}" for rate in rates(each, Path(temporary), case)) for each in RECIPES
            ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
