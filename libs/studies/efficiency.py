"""What a config costs: parameters, FLOPs, inference speed, and training time and memory. No trained weights needed."""

import gc
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ..config import Config
from ..datasets import VideoDataset, VideoFeatures
from ..datasets.batching import Collator
from ..engine.inference.chunks import chunks
from ..engine.inference.predictor import Predictor
from ..engine.runtime import computing_on, explained_memory_errors, own_device, prepare_process
from ..engine.training.trainer import Trainer
from ..modeling.detectors import build_detector
from ..ops.tensor_memory import TensorMemory
from .measurements import Efficiency

_VIDEOS = 16  # of the validation set
_STEPS = {"cpu": 10, "cuda": 200, "mps": 200}  # of the first epoch
_REPEATS = 3


def measure(cfg: Config) -> Efficiency:
    """On the config's device. Configs with the same data, loader and seed are given the same videos and crops."""
    prepare_process(cfg)
    device = own_device(cfg)
    with explained_memory_errors("Lower loader.batch_size or dataset.max_seq_len."), computing_on(device, cfg):
        seconds, memory = _training_cost(cfg, device)
        dataset = VideoDataset(cfg, cfg.val_split, training=False)
        by_length = sorted(dataset.videos, key=lambda video: video.length)
        count = min(_VIDEOS, len(by_length))
        videos = [by_length[(2 * n + 1) * len(by_length) // (2 * count)] for n in range(count)]
        predictor = Predictor(build_detector(cfg), cfg, dataset.classes)
        parameters = sum(parameter.numel() for parameter in predictor.detector.parameters())
        speed = _inference_speed(predictor, videos)
        flops = count_flops(predictor, videos) / count
    if device.type == "cuda":
        hardware = torch.cuda.get_device_name(device)
    else:
        hardware = f"a CPU ({platform.machine()}, threads: {torch.get_num_threads()})"
    precision = str(predictor.dtype).removeprefix("torch.")
    return Efficiency(
        parameters=parameters,
        flops=flops,
        inference_speed=speed,
        training_time=seconds,
        training_memory=memory,
        hardware=f"{hardware} in {precision}",
    )


def count_flops(predictor: Predictor, videos: Sequence[VideoFeatures]) -> int:
    """Of the forward pass over all of `videos`. Each goes alone, so that a device's batch sizes add no padding."""
    detector = predictor.detector
    collate = Collator(videos, detector.packing, predictor.device, predictor.dtype, predictor.scaling)
    # The counter does not know every fused attention kernel.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        for n, video in enumerate(videos):
            for chunk in chunks(n, video.length, detector.packing):
                detector.decode(detector(collate([chunk.clip]).to(predictor.device)))
    return counter.get_total_flops()


def _inference_speed(predictor: Predictor, videos: Sequence[VideoFeatures]) -> float:
    # How many candidates reach NMS depends on what the weights have learned, so none is let through.
    settings = predictor.cfg.test_cfg.model_copy(update={"pre_nms_thresh": 1.0})
    names = [video.name for video in videos]

    def detect() -> None:
        predictor.detect(videos, names, settings=settings)

    detect()
    return len(videos) / _median_seconds(detect, predictor.device)


def _training_cost(cfg: Config, device: torch.device) -> tuple[float, int]:
    """The timed batches have all run before, so compiling and capturing graphs are not in the time."""
    on_gpu, tracker = device.type == "cuda", TensorMemory()
    gc.collect()
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device) if on_gpu else 0

    def train() -> None:
        trainer.step = 0
        for _ in trainer.take_steps(steps):
            pass

    with nullcontext() if on_gpu else tracker:
        trainer = Trainer(cfg)
        steps = min(trainer.steps_per_epoch, _STEPS[device.type])
        train()
    train()
    seconds = _median_seconds(train, device) * trainer.steps_per_epoch / steps
    peak = torch.cuda.max_memory_allocated(device) - before if on_gpu else tracker.peak
    cache = trainer.batches.collator.cache
    return seconds, peak - (cache.rows.nbytes if cache else 0)


def _median_seconds(work: Callable[[], None], device: torch.device) -> float:
    def now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    seconds = []
    for _ in range(_REPEATS):
        start = now()
        work()
        seconds.append(now() - start)
    return statistics.median(seconds)
