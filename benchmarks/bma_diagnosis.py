"""What BMA sees of trained runs: its gradient, its measures and the boundary error. Prints the mean over the runs."""

import argparse

import pandas as pd
import torch

from tadkit.config import with_overrides
from tadkit.config.bma import BMAConfig
from tadkit.datasets import VideoDataset
from tadkit.datasets.batching import TrainingBatches
from tadkit.engine.inference.trained import open_trained
from tadkit.engine.training.step import flat_gradient
from tadkit.evaluation.diagnosis import boundary_errors
from tadkit.evaluation.matching import match
from tadkit.modeling.objective import Objective

BATCHES = 20
NEAR = 4  # steps


def measures(objective, batch):
    """Where the model's responses lie, and what a perfect and a flat trajectory would cost instead."""
    values, mask = objective.detector.evidence(objective.detector(batch), None)
    steps, present = torch.arange(mask.shape[1]), batch.labels >= 0
    away = steps - batch.segments[..., None]  # (B, G, 2, T)
    inside = ((away[:, :, 0] >= 0) & (away[:, :, 1] <= 0) & present[..., None]).any(dim=1)
    near = ((away.abs() <= NEAR) & present[..., None, None]).any(dim=1)
    model, perfect, flat = (
        objective.extra_losses[0]["bma"].bma.align(trajectory, mask, batch.segments, present)
        for trajectory in (values, inside.float(), torch.zeros_like(values))
    )
    return {
        f"mass within {NEAR} steps of a boundary: the model": (model.predicted * near).sum(dim=2).mean(),
        f"mass within {NEAR} steps of a boundary: a flat trajectory": (flat.predicted * near).sum(dim=2).mean(),
        "cost: the model": model.costs.mean(),
        "cost: the true foreground": perfect.costs.mean(),
        "cost: a flat trajectory": flat.costs.mean(),
    }


def gradients(objective, batch):
    terms, parameters = objective(batch), list(objective.parameters())
    bma, detection = (flat_gradient(terms[name], parameters) for name in ("bma_loss", "detection_loss"))
    return {
        "gradient: BMA's norm over the detection loss's": bma.norm() / detection.norm(),
        "gradient: their cosine": torch.cosine_similarity(bma, detection, dim=0),
    }


def diagnose(run, subset):
    """Yields dicts of figures, for crops of the subset's videos and then for the whole videos."""
    predictor = open_trained(run, None, {"devices": "cpu", "runtime.precision": "float32"}).predictor
    cfg, detector = predictor.cfg, predictor.detector.requires_grad_(True)
    plain_bma = {"train_cfg.bma": BMAConfig(enabled=True).model_dump(), "train_cfg.feature_noise": 0}
    objective, split = Objective(detector, with_overrides(cfg, plain_bma, run)), getattr(cfg, subset)
    crops = TrainingBatches(
        VideoDataset(cfg, split, training=True),
        cfg,
        detector.packing,
        predictor.device,
        predictor.dtype,
        predictor.scaling,
    )
    for batch in crops.between(0, BATCHES):
        yield gradients(objective, batch) | measures(objective, batch)
    whole = VideoDataset(cfg, split, training=False)
    matching = match(predictor.detect(whole.videos, whole.ids), whole.annotations, cfg.tiou_thresholds, clean=True)
    seconds = {key: grid.step_seconds for key, grid in zip(whole.ids, whole.grids, strict=True)}
    yield {"E_b in steps": torch.tensor(boundary_errors(matching, seconds).steps.E_b)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="folders of training runs")
    rows = [
        (subset, name, value.item())
        for run in parser.parse_args().runs
        for subset in ("train_split", "val_split")
        for figures in diagnose(run, subset)
        for name, value in figures.items()
    ]
    table = pd.DataFrame(rows, columns=["subset", "figure", "value"])
    print(table.pivot_table("value", "figure", "subset", sort=False).round(3).to_string())
