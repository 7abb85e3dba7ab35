"""ActionFormer's side of `compare.py`. It runs in a working checkout, and calls that checkout's functions."""

import os
import sys
from typing import Any

import numpy as np
import torch
from timing import seconds, serve

sys.path.insert(0, os.getcwd())
sys.path.append(os.path.join("libs", "utils"))  # where its NMS lies if it was built in place

from libs import core, datasets, modeling, utils


def _set_up(config: str, training: bool) -> tuple[dict[str, Any], Any, torch.nn.Module]:
    cfg = core.load_config(config)
    generator, on_gpu = utils.fix_random_seed(0, include_cuda=True), cfg["devices"] != ["cpu"]
    data = datasets.make_dataset(
        cfg["dataset_name"], training, cfg["train_split" if training else "val_split"], **cfg["dataset"]
    )
    size = cfg["loader"]["batch_size"] if training else 1
    loader = datasets.make_data_loader(data, training, generator, size, cfg["loader"]["num_workers"])
    model = modeling.make_meta_arch(cfg["model_name"], **cfg["model"])
    return cfg, loader, torch.nn.DataParallel(model, cfg["devices"]) if on_gpu else model


def train(config: str, epochs: int, settings: object) -> dict[str, float]:
    cfg, loader, model = _set_up(config, training=True)
    optimizer = utils.make_optimizer(model, cfg["opt"])
    state = model, optimizer, utils.make_scheduler(optimizer, cfg["opt"], len(loader))
    options = {"model_ema": utils.ModelEma(model), "clip_grad_l2norm": cfg["train_cfg"]["clip_grad_l2norm"]}
    if cfg["devices"] == ["cpu"]:
        options["print_freq"] = len(loader)  # it waits for CUDA whenever it prints
    utils.train_one_epoch(loader, *state, 0, **options)
    total = seconds(lambda: [utils.train_one_epoch(loader, *state, epoch, **options) for epoch in range(epochs)])
    return {"step": total / epochs / len(loader), "memory": torch.cuda.max_memory_reserved()}


@torch.no_grad()
def infer(config: str, settings: object) -> dict[str, float]:
    _, loader, model = _set_up(config, training=False)
    model.eval()(next(iter(loader)))
    return {"seconds": seconds(lambda: [model(videos) for videos in loader])}


def score(detections: str, annotations: str, subset: str, tiou: list[float]) -> dict[str, float]:
    found = dict(np.load(detections))
    columns = {"video-id": found["ids"][found["videos"]].tolist(), "label": found["labels"], "score": found["scores"]}
    columns["t-start"], columns["t-end"] = found["bounds"].T
    evaluator, results = (
        utils.ANETdetection(annotations, subset, np.array(tiou), num_workers=torch.get_num_threads()),
        [],
    )
    return {"seconds": seconds(lambda: results.extend(evaluator.evaluate(columns, verbose=False))), "mAP": results[1]}


if __name__ == "__main__":
    serve(train, infer, score)
