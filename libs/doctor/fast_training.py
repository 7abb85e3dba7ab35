"""CUDA graphs and compiling against plain steps on the same device, and the time of a full-sized step."""

import logging
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import torch
from torch import Tensor

from ..config import Config, load_config
from ..config.loading import SHIPPED
from ..datasets.batching import example_batch
from ..engine.precision import has_bfloat16
from ..engine.runtime import computing_on, prepare_process
from ..engine.training.cuda_graphs import GraphedStep
from ..engine.training.step import Stepper
from ..modeling.detectors import build_detector
from ..ops.fused import gpu as fused
from ..ops.packing import Batch
from .examples import DETECTORS, SLOTS, compare, random_batch, random_detector, small_config

_STEPS = 6  # training checks the first replays of a graph itself. Those after them are trusted
_GPU_STEPS, _CPU_STEPS = 25, 3  # at full size; the median counts


def graphs(device: torch.device) -> str:
    """In the precision that a full-sized model would get, and with all that draws random numbers."""
    changes = {"train_cfg.dropout": 0.1, "train_cfg.feature_noise": 0.5, "runtime.precision": _precision(device)}
    errors = []
    for detector in DETECTORS:
        for kind in ("AdamW", "SGD") if detector == "actionformer" else ("SGD",):
            cfg = small_config(detector, device, {**changes, "opt.type": kind, "opt.learning_rate": 0.001})
            replayed, plain = _update(cfg, device, captured=True), _update(cfg, device)
            errors.append(compare(f"{cfg.model_name}'s update with {kind}", replayed, plain, 0.3))
    return f"the detectors' updates are off by at most {max(errors):.0e} from plain steps"


def recovery(device: torch.device) -> str:
    """A capture is made to fail. The steps must go on, with the random numbers that they would have had."""
    cfg, total = small_config("fcos", device), torch.zeros(8, device=device)
    batch = random_batch(cfg, random_detector(cfg).packing, 0).to(device)

    def step(_: Batch) -> Tensor:
        total.add_(torch.rand_like(total))
        return total * total.sum().item()  # waits for the device

    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(0)
    expected = [step(batch) for _ in range(_STEPS)]
    total.zero_()
    generator.manual_seed(0)
    graphed = GraphedStep(SLOTS, [total], generator)
    actual = [graphed(step, batch) for _ in range(_STEPS)]
    if not graphed.failure:
        raise AssertionError("a step that cannot be captured went unnoticed")
    compare("the steps after a failed capture", torch.stack(actual), torch.stack(expected), 1e-6)
    return "training goes on after a capture that fails"


def compiling(device: torch.device) -> str:
    """On a GPU, as in anet_i3d: windowed and masked global attention, compiled for any length and then captured."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        shape = {"backbone_arch": [1, 1, 1], "regression_range": [[0, 6], [6, 10000]], "n_mha_win_size": [7, -1]}
    else:  # one block is all that a CPU compiles within the minute
        shape = {"backbone_arch": [1, 1, 0], "regression_range": [[0, 10000]], "n_mha_win_size": [-1]}
    changes: dict[str, object] = {f"model.{key}": value for key, value in shape.items()}
    changes["runtime.precision"] = _precision(device)
    cfg = small_config("actionformer", device, changes)
    # Compiled code draws other random numbers.
    actual = _update(cfg, device, compiled=True, captured=on_gpu, random=False)
    tolerance = 0.02 if cfg.runtime.precision == "float32" else 0.3
    error = compare("the update", actual, _update(cfg, device, random=False), tolerance)
    return f"{'with graphs, ' if on_gpu else ''}the update is off by {error:.0e} from plain steps"


def thumos_step(device: torch.device) -> str:
    """With the paths that training on THUMOS14 takes by default, and without reading the data."""
    cfg = load_config(SHIPPED / "thumos_i3d.yaml", {"devices": str(device)})
    prepare_process(cfg)
    seconds, lengths = [], [cfg.dataset.max_seq_len] * cfg.loader.batch_size
    with computing_on(device, cfg):
        stepper = Stepper(build_detector(cfg), cfg, device, steps_per_epoch=100)
        batch = example_batch(cfg, stepper.detector.packing, lengths, dtype=stepper.dtype).to(device)
        if device.type == "cuda":
            stepper.capture(len(batch.features))
        for number in range(_CPU_STEPS if device.type == "cpu" else _GPU_STEPS):
            start = time.perf_counter()
            if not stepper(batch, number).isfinite().all():  # this also waits for the device
                raise AssertionError(f"the loss or the gradient of step {number + 1} is not finite")
            seconds.append(time.perf_counter() - start)
    facts = [f"{len(lengths)} x {lengths[0]}", str(stepper.dtype).removeprefix("torch.")]
    if fused.failures:  # each kernel was compared with PyTorch on its first use
        kernel, cause = next(iter(fused.failures.items()))
        raise AssertionError(f"the Triton kernel for {kernel} is not used: {cause}")
    if fused.verified:
        facts.append(f"{len({variant[0] for variant in fused.verified})} Triton kernels")
    if stepper.graphed and stepper.graphed.failure:
        raise AssertionError(f"no CUDA graphs at this size, because {stepper.graphed.failure}")
    if stepper.graphed:
        facts.append("CUDA graphs")
    return f"{1000 * statistics.median(seconds):.1f} ms ({', '.join(facts)}, not compiled)"


def _precision(device: torch.device) -> str:
    return "bfloat16" if device.type == "cuda" and has_bfloat16(device) else "float32"


def _update(
    cfg: Config, device: torch.device, *, captured: bool = False, compiled: bool = False, random: bool = True
) -> Tensor:
    """What some steps add to the weights. Raises AssertionError if training gives up a path that was asked for."""
    with computing_on(device, cfg), _warnings() as warnings:
        stepper = Stepper(random_detector(cfg), cfg, device, steps_per_epoch=1)
        stepper.objective.train(random)
        before = stepper.optimizer.weights.clone()
        if compiled:
            stepper.compile()
        if captured:
            stepper.capture(SLOTS)
        for number in range(_STEPS):
            stepper(random_batch(cfg, stepper.detector.packing, number, stepper.dtype).to(device), number)
    if (compiled and not stepper.compiled) or (stepper.graphed and stepper.graphed.failure):
        raise AssertionError(" ".join([f"{cfg.model_name}:", *(record.getMessage() for record in warnings.buffer)]))
    return stepper.optimizer.weights - before


@contextmanager
def _warnings() -> Iterator[BufferingHandler]:
    logger, handler = logging.getLogger("tadkit.engine.training"), BufferingHandler(100)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler
    finally:
        logger.removeHandler(handler)
