"""tadkit's side of `compare.py`."""

import itertools
import statistics
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import seconds, serve

from tadkit.config import Config, load_config
from tadkit.datasets import VideoDataset, read_annotations
from tadkit.engine.inference.predictor import Predictor
from tadkit.engine.runtime import prepare_process
from tadkit.engine.training.trainer import Trainer
from tadkit.evaluation import evaluate
from tadkit.modeling.detectors import build_detector
from tadkit.structures import Detections
from tadkit.studies.efficiency import TensorMemory

BMA = {"train_cfg.bma.enabled": True}


def steps_of(trainer: Trainer, count: int) -> None:
    for step, batch in enumerate(trainer.batches.between(trainer.step, trainer.step + count), trainer.step):
        trainer.stepper(batch, step)
    trainer.step += count


def train(config: str, epochs: int, settings: dict[str, Any]) -> dict[str, float]:
    cfg = load_config(config, BMA | settings)
    prepare_process(cfg)
    trainer = Trainer(cfg)
    on_gpu, count = trainer.device.type == "cuda", epochs * trainer.steps_per_epoch
    steps_of(
        trainer, 300 if on_gpu else trainer.steps_per_epoch
    )  # on a GPU, until the sizes of batch have their graphs
    result = {"step": seconds(lambda: steps_of(trainer, count)) / count}
    if on_gpu:
        cache = trainer.batches.collator.cache
        trainer.stepper.gradient_ratios(next(trainer.batches.between(0, 1)))  # as a run does ten times
        result["memory"] = torch.cuda.max_memory_reserved() - (cache.rows.nbytes if cache else 0)
    return result


def infer(config: str, settings: dict[str, Any]) -> dict[str, float]:
    cfg = load_config(config, settings)
    prepare_process(cfg)
    dataset = VideoDataset(cfg, cfg.val_split, training=False)
    predictor = Predictor(build_detector(cfg), cfg, dataset.classes)
    predictor.detect(dataset.videos[:1], dataset.ids[:1])
    return {"seconds": seconds(lambda: predictor.detect(dataset.videos, dataset.ids)), "videos": len(dataset)}


def score(detections: str, annotations: str, subset: str, tiou: list[float]) -> dict[str, float]:
    truth, columns = read_annotations(Path(annotations)).select([subset]), dict(np.load(detections))
    found = Detections(tuple(columns.pop("ids").tolist()), truth.classes, **columns)
    times = [seconds(lambda: evaluate(found, truth, tiou)) for _ in range(3)]
    return {"seconds": statistics.median(times), "mAP": evaluate(found, truth, tiou).average_mAP, "count": len(found)}


def bma_share(config: str, recipe: str) -> dict[str, float]:
    """Steps on two clips of 2304 steps, with BMA off and on in turn."""
    data = load_config(config)
    settings = {"dataset": data.dataset.model_dump(), "devices": data.devices, "loader.batch_size": 2}
    configs = [load_config(recipe, settings | {"train_cfg.bma.enabled": on}) for on in (False, True)]
    steps, memory = zip(*map(_longest_step, configs), strict=True)
    pairs = [[seconds(step) for step in steps] for _ in range(200 if torch.cuda.is_initialized() else 9)]
    return {"time": statistics.median(1 - off / on for off, on in pairs), "memory": 1 - memory[0] / memory[1]}


def _longest_step(cfg: Config) -> tuple[Any, int]:
    """A call that takes one step on a full-length batch, and that step's peak memory."""
    on_gpu, tracker = cfg.devices != ["cpu"], TensorMemory()
    cfg = cfg.model_copy(update={"runtime": cfg.runtime.model_copy(update={"cache_features": False})})
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() if on_gpu else 0
    with nullcontext() if on_gpu else tracker:
        prepare_process(cfg)
        trainer = Trainer(cfg)
        full = next(n for n in itertools.count() if all(clip.length == 2304 for clip in trainer.batches.clips(n)))
        (batch,) = trainer.batches.between(full, full + 1)
        for _ in range(3 if on_gpu else 1):
            trainer.stepper(batch, 0)
    return lambda: trainer.stepper(batch, 0), torch.cuda.max_memory_allocated() - before if on_gpu else tracker.peak


if __name__ == "__main__":
    serve(train, infer, score, bma_share)
